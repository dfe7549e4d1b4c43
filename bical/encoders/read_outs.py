"""The two ways to read features out of a vision model: its last layer, or its inner layers.

The last layer of a model that was trained on photographs describes objects, and serves to compare
images. Its inner layers still describe texture and outline, and they predict findings better.
"""

import inspect
import math
from collections.abc import Sequence
from typing import Any

import torch

from bical.encoders.settings import Encoding


def read_out(
    backbone: Any, pixels: torch.Tensor, encodings: Sequence[Encoding]
) -> list[torch.Tensor]:
    """Return the features for each encoding, from one pass over (N, channels, size, size) pixels.

    The last layer gives (N, 1 + grid², width) in float32: a summary of the image, then the cells.
    Inner layers give (N, grid, grid, width) in float16.
    """
    inner = any(encoding.depths for encoding in encodings)
    output = every_layer(backbone, pixels) if inner else backbone(pixel_values=pixels)

    def features(encoding: Encoding) -> torch.Tensor:
        if not encoding.depths:
            return pool_last_layer(output.last_hidden_state, encoding.grid)
        layers = patch_grids(output.hidden_states, layers_at(backbone, encoding.depths))
        return pool_layers(layers, encoding.grid).half()

    return [features(encoding) for encoding in encodings]


def pool_last_layer(states: torch.Tensor, grid: int) -> torch.Tensor:
    """The summary is the class token, or the mean of the patches where the model has none."""
    if states.ndim == 4:  # a ConvNet
        states = states.flatten(2).transpose(1, 2)
    side = math.isqrt(states.shape[1])
    summary = states.mean(1, keepdim=True) if side**2 == states.shape[1] else states[:, :1]
    if not grid:
        return summary.float()
    patches = states[:, -side * side :].float().transpose(1, 2).unflatten(2, (side, side))
    cells = torch.nn.functional.adaptive_avg_pool2d(patches, grid).flatten(2).transpose(1, 2)
    return torch.cat([summary.float(), cells], 1)


def layers_at(backbone: Any, depths: Sequence[float]) -> list[int]:
    """Return the numbers, from 1, of the blocks (or a ConvNet's stages) at these depths."""
    config = backbone.config
    count = len(config.depths) if hasattr(config, "depths") else config.num_hidden_layers
    return sorted({max(round(depth * count), 1) for depth in depths})


def drop_layers_after(backbone: Any, last: int) -> None:
    """Remove the transformer blocks whose output is never read, which saves their time."""
    if hasattr(backbone.config, "depths"):
        return
    for module in backbone.modules():
        if isinstance(module, torch.nn.ModuleList) and (
            len(module) == backbone.config.num_hidden_layers
        ):
            del module[last:]
            return


def every_layer(backbone: Any, pixels: torch.Tensor) -> Any:
    """Return the model's output, with `hidden_states`."""
    options = {"output_hidden_states": True}
    if "interpolate_pos_encoding" in inspect.signature(backbone.forward).parameters:
        options["interpolate_pos_encoding"] = True
    return backbone(pixel_values=pixels, **options)


def patch_grids(states: Sequence[torch.Tensor], layers: Sequence[int]) -> list[torch.Tensor]:
    """Return (N, side, side, width) for each layer, with every token at mean 0 and variance 1."""
    grids = []
    for tokens in (states[layer].float() for layer in layers):
        if tokens.ndim == 4:
            patches = tokens.permute(0, 2, 3, 1)
        else:  # class and register tokens come before the square of patches
            side = math.isqrt(tokens.shape[1])
            patches = tokens[:, -side * side :].unflatten(1, (side, side))
        grids.append(torch.nn.functional.layer_norm(patches, patches.shape[-1:]))
    return grids


def pool_layers(layers: Sequence[torch.Tensor], grid: int) -> torch.Tensor:
    """Return (N, grid, grid, width). Layers of one width are averaged, and others are joined."""
    pooled = [
        torch.nn.functional.adaptive_avg_pool2d(layer.permute(0, 3, 1, 2), grid) for layer in layers
    ]
    alike = len({layer.shape for layer in pooled}) == 1
    joined = torch.stack(pooled).mean(0) if alike else torch.cat(pooled, 1)
    return joined.permute(0, 2, 3, 1)
