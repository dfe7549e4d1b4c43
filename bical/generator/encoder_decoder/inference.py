"""Running the encoder-decoder on studies: reports, dropout passes, probabilities and embeddings."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch

from bical.compute.models import resolve_model
from bical.compute.runtime import in_batches, seeded
from bical.compute.seeds import derive_seed
from bical.data.studies import Studies
from bical.encoders.backbone import load_backbone
from bical.encoders.image import ImageEncoder
from bical.encoders.pixels import Pixels, Preprocessing
from bical.errors import BicalError
from bical.generator.encoder_decoder import build, saving
from bical.generator.encoder_decoder.beams import beam_search
from bical.generator.encoder_decoder.decode import greedy
from bical.generator.encoder_decoder.gpt2 import teacher_force
from bical.generator.encoder_decoder.kv_cache import bytes_for_a_report
from bical.generator.encoder_decoder.settings import Recipe
from bical.generator.interface import Context

T = TypeVar("T")

# Masks are drawn a batch at a time, so passes repeat only if the batch never changes.
_DROPOUT_REPORTS = {"cpu": 256, "cuda": 1024}
# A CPU is quickest on a few images at a time, which stay in its cache.
_CPU_IMAGES = 4
# A report's distributions over GPT-2's vocabulary take about 10 MB.
_DISTRIBUTION_BATCH = 16


class Inference:
    """The part of `EncoderDecoder` that leaves the weights as they are.

    The network is built when it is first used, as its tokenizer may need reports.
    """

    def __init__(self, recipe: Recipe, context: Context) -> None:
        self.recipe, self.runtime, self.seed = recipe, context.runtime, context.seed
        self.network: Any = None
        """A `BicalModel`."""

    @cached_property
    def inputs(self) -> Any:
        """What the network reads: a frozen `ImageEncoder`'s features, or `Pixels`."""
        architecture = self.recipe.architecture
        if architecture.freeze_encoder:
            return ImageEncoder.pretrained(architecture.encoder, self.runtime, architecture.grid)
        return Pixels(Preprocessing.of_model(resolve_model(architecture.encoder).path))

    def generate(self, studies: Studies) -> pd.DataFrame:
        decoding = self.recipe.decoding
        search = greedy if decoding.beams == 1 else beam_search
        self.inputs.prepare(studies)
        size = max(self._reports_at_once(studies[:1]) // decoding.beams, 1)

        def write(batch: Studies) -> pd.DataFrame:
            states, findings = self._encode(batch)
            table = self._table(*search(self.network, states, decoding))
            if self.network.guide:
                table["findings"] = ["; ".join(names) for names in findings]
            return table

        return pd.concat(self._infer(studies, size, write), ignore_index=True)

    def generate_with_dropout(self, studies: Studies, passes: int, seed: int) -> pd.DataFrame:
        self._build(studies)
        # Where the vision model has no dropout, as ViT has none, one encoding serves all passes.
        vision = self.network.config.vision or {}
        shared = 1 if any(value for key, value in vision.items() if "drop" in key) else passes

        def write(batch: Studies) -> pd.DataFrame:
            states, _ = self._encode(batch[np.arange(len(batch)).repeat(passes // shared)])
            table = self._table(*greedy(self.network, states, self.recipe.decoding, shared))
            return table.assign(**{"pass": table.index % passes})

        size = max(_DROPOUT_REPORTS[self.network.device.type] // passes, 1)
        self.network.train()
        try:
            with seeded(seed):
                return pd.concat(self._infer(studies, size, write), ignore_index=True)
        finally:
            self.network.eval()

    def log_probabilities(self, studies: Studies, report: str) -> Iterator[Any]:
        def force(batch: Studies) -> torch.Tensor:
            tokens = self.tokenize([report]) * len(batch)
            logits, _ = teacher_force(self.network, self._encode(batch)[0], tokens)
            return logits.log_softmax(-1).unflatten(0, (len(batch), -1))

        for distributions in self._infer(studies, _DISTRIBUTION_BATCH, force):
            yield from distributions.numpy() if distributions.is_cpu else distributions

    def embed(self, studies: Studies) -> np.ndarray:
        """Return the first of the tokens that the decoder attends to, before any guidance."""

        def first_token(batch: Studies) -> np.ndarray:
            return self._look(batch)[1][:, 0].float().cpu().numpy().copy()

        return np.concatenate(list(self._infer(studies, self.runtime.inference_batch, first_token)))

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """A report that is cut has no end token, so that the model does not learn to stop there."""
        encoded = self.tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True)
        limit = self.recipe.training.max_tokens
        return [[*ids, self.network.end][:limit] for ids in encoded["input_ids"]]

    def _build(self, studies: Studies, texts: Sequence[str] = ()) -> None:
        if self.network:
            return
        architecture = self.recipe.architecture
        if not architecture.decoder and not texts:
            raise BicalError("A new decoder has no tokenizer until it has been given reports.")
        width = self._read(studies[:1]).shape[2]
        with seeded(derive_seed(self.seed, "weights")):
            if architecture.decoder:
                decoder, tokenizer = build.pretrained_decoder(architecture.decoder, architecture)
            else:
                tokenizer = build.fit_tokenizer(texts, architecture.vocabulary)
                decoder = build.new_decoder(architecture, tokenizer)
            if architecture.freeze_encoder:
                network = build.assemble(None, decoder, architecture.grid, width)
            else:
                backbone = load_backbone(resolve_model(architecture.encoder).path)
                network = build.assemble(backbone, decoder)
        self._take(saving.Saved(network, tokenizer, None))

    def _take(self, saved: saving.Saved) -> None:
        self.network = saved.network.to(self.runtime.torch_device()).eval()
        self.tokenizer, self._image_tokens = saved.tokenizer, 0
        if saved.preprocessing:
            self.inputs = Pixels(saved.preprocessing)

    def _read(self, studies: Studies) -> torch.Tensor:
        inputs = torch.from_numpy(self.inputs.features(studies))
        return inputs.pin_memory() if self.runtime.torch_device().type == "cuda" else inputs

    def _states(self, inputs: torch.Tensor) -> Any:
        inputs = inputs.to(self.network.device, non_blocking=True)
        if not self.network.config.grid:
            inputs = self.network.features(self.inputs.preprocessing.normalise(inputs))
        return self.network.bridge(inputs)

    def _look(self, studies: Studies) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the network's inputs and its states before guidance, outside training."""
        inputs = self._read(studies).to(self.network.device, non_blocking=True)
        size = _CPU_IMAGES if inputs.is_cpu else self.runtime.inference_batch
        pieces = [inputs] if self.network.config.grid else inputs.split(size)
        return inputs, torch.cat([self._states(piece) for piece in pieces])

    def _encode(self, studies: Studies) -> Any:
        """Return what the decoder attends to, and each study's predicted findings."""
        return self.network.guided(*self._look(studies))

    def _reports_at_once(self, example: Studies) -> int:
        self._build(example)
        if not self._image_tokens:
            self._image_tokens = next(self._infer(example, 1, self._look))[1].shape[1]
        longest, config = self.recipe.decoding.max_new_tokens, self.network.decoder.config
        each = bytes_for_a_report(config, self._image_tokens, longest, self.runtime.dtype())
        return self.runtime.reports_at_once(each)

    def _infer(self, studies: Studies, size: int, compute: Callable[[Studies], T]) -> Iterator[T]:
        def run(rows: slice) -> T:
            with torch.no_grad(), self.runtime.autocast():
                return compute(studies[rows])

        self._build(studies)
        self.inputs.prepare(studies)
        return in_batches(len(studies), size, run)

    def _table(self, reports: list[list[int]], log_probabilities: list[float]) -> pd.DataFrame:
        texts = self.tokenizer.batch_decode(reports, skip_special_tokens=True)
        return pd.DataFrame(
            {"generated": [text.strip() for text in texts], "log_probability": log_probabilities}
        )
