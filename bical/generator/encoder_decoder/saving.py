"""A model's folder. A round's model and an export are both what `save_pretrained` writes.

transformers loads an export without bical. Where it can be, that is a stock
`VisionEncoderDecoderModel`, which needs no custom code. Otherwise it also holds modeling_bical.py.
"""

import math
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from bical.compute.models import quiet_transformers
from bical.compute.records import RecordFormat
from bical.data import load_image
from bical.data.studies import Studies
from bical.encoders.pixels import Preprocessing
from bical.errors import BicalError, DamagedError
from bical.generator.encoder_decoder.build import assemble

ROUND_RECORD = RecordFormat("generator", "generator.json", [lambda old: old | {"in_parts": True}])
"""It holds `steps`, and `frozen`: the `encoder` and `fingerprint` of a model that is not copied.
Version 1 kept the network in parts, which migrations.py reads."""
_CARD = """\
---
library_name: transformers
pipeline_tag: image-to-text
---
# Chest X-ray report model

Trained with bical. For research only, and not for diagnosis. A model can repeat the reports that it
learnt from word for word, so guard this folder as you guard them.

```python
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoTokenizer, ViTImageProcessorPil

model = AutoModelForImageTextToText.from_pretrained(folder{trust})
image = Image.open(path).convert("L").convert("RGB")
pixels = ViTImageProcessorPil.from_pretrained(folder)(image, return_tensors="pt").pixel_values
tokenizer = AutoTokenizer.from_pretrained(folder{trust})
report = tokenizer.decode(model.generate(pixels)[0], skip_special_tokens=True).strip()
```

That reads 8-bit images. `bical draft FOLDER IMAGE` reads DICOM and 16-bit images too.
"""


class Saved(NamedTuple):
    network: Any
    tokenizer: Any
    preprocessing: Preprocessing | None
    """It is None where the network holds no vision model."""


def write(saved: Saved, folder: Path) -> None:
    from transformers import ViTImageProcessorPil

    saved.network.save_pretrained(folder)
    saved.tokenizer.save_pretrained(folder)
    if pixels := saved.preprocessing:
        ViTImageProcessorPil(
            size={"height": pixels.size, "width": pixels.size},
            resample=3,  # bicubic
            image_mean=list(pixels.mean),
            image_std=list(pixels.std),
        ).save_pretrained(folder)


def read(folder: Path) -> Saved:
    """Read a round's model, or an export of either kind, as a `BicalModel`."""
    saved = _read_as_stored(folder)
    if (stock := saved.network).config.model_type == "bical":
        return saved
    network = assemble(stock.encoder, stock.decoder, decoding=stock.generation_config.to_dict())
    network.project = getattr(stock, "enc_to_dec_proj", network.project)
    return saved._replace(network=network)


def _read_as_stored(folder: Path) -> Saved:
    """The network is a `BicalModel` or a stock `VisionEncoderDecoderModel`. No code is run."""
    from transformers import PreTrainedConfig, PreTrainedTokenizerFast, VisionEncoderDecoderModel

    from bical.generator.encoder_decoder.modeling_bical import BicalModel

    quiet_transformers()
    damaged = f"The model in {folder} is damaged. Restore it from a backup, or export it again."
    try:
        config, _ = PreTrainedConfig.get_config_dict(folder)
        kind = BicalModel if config["model_type"] == "bical" else VisionEncoderDecoderModel
        network, found = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
        tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
        pixels = Preprocessing.of_model(folder) if config.get("vision", True) else None
    except Exception as error:  # transformers and safetensors each have errors of their own
        raise DamagedError(damaged, str(error)) from None
    if found["missing_keys"]:
        raise DamagedError(damaged, f"It lacks {min(found['missing_keys'])}.")
    # Nothing else would notice a guide with such weights: it would just predict no finding.
    if any(weights.isnan().any() for weights in network.state_dict().values()):
        raise DamagedError(damaged, "Some of its weights are NaN.")
    return Saved(network, tokenizer, pixels)


def export(saved: Saved, folder: Path) -> None:
    """The network must hold its vision model, and its config the options for decoding."""
    network, stock = saved.network, _is_stock(saved)
    if stock:
        network = _to_stock(network)
    else:
        network.config.auto_map = {
            "AutoConfig": "modeling_bical.BicalConfig",
            "AutoModelForImageTextToText": "modeling_bical.BicalModel",
        }
        shutil.copy(Path(__file__).with_name("modeling_bical.py"), folder)
    write(saved._replace(network=network), folder)
    card = _CARD.format(trust="" if stock else ", trust_remote_code=True")
    (folder / "README.md").write_text(card, encoding="utf-8")


@torch.no_grad()
def check_export(folder: Path, examples: Studies, tokens: list[int], expected: np.ndarray) -> None:
    """Refuse an export unless transformers gives the `expected` log-softmax along a report."""
    from transformers import ViTImageProcessorPil

    model, processor = _read_as_stored(folder).network, ViTImageProcessorPil.from_pretrained(folder)
    pictures = [load_image(path).convert("RGB") for path in examples.paths]
    pixels = processor(pictures, return_tensors="pt").pixel_values
    given = torch.tensor([[model.decoder.config.eos_token_id, *tokens[:-1]]] * len(examples))
    found = model(pixel_values=pixels, decoder_input_ids=given).logits.log_softmax(-1)
    if not np.allclose(found.numpy(), expected, rtol=1e-3, atol=5e-3):
        raise BicalError(
            "transformers cannot reproduce this generator, so it was not exported. "
            "`bical draft` takes the campaign's folder instead."
        )


@torch.no_grad()
def _is_stock(saved: Any) -> bool:
    """Stock transformers has no pooling and no guide, and does not add a missing class token."""
    network, size = saved.network, saved.preprocessing.size
    black = saved.preprocessing.normalise(torch.zeros(1, size, size))
    states = network.backbone(pixel_values=black).last_hidden_state
    has_class_token = states.ndim == 3 and math.isqrt(states.shape[1]) ** 2 != states.shape[1]
    return has_class_token and not (network.config.grid or network.guide)


def _to_stock(network: Any) -> Any:
    from transformers import AutoModel, GenerationConfig, VisionEncoderDecoderModel

    # transformers expects the pooler that bical drops. It is never used.
    whole = AutoModel.from_config(network.backbone.config)
    whole.load_state_dict(whole.state_dict() | network.backbone.state_dict())
    model = VisionEncoderDecoderModel(encoder=whole, decoder=network.decoder)
    if isinstance(network.project, torch.nn.Linear):
        model.enc_to_dec_proj = network.project
    ends = dict.fromkeys(("decoder_start_token_id", "eos_token_id", "pad_token_id"), network.end)
    model.config.update(ends)
    model.generation_config = GenerationConfig(**ends, **network.config.decoding)
    for part in (model.config.encoder, model.config.decoder):
        part.name_or_path = ""
    return model
