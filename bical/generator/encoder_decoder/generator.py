"""A generator that is an image encoder, frozen or trained, under a GPT-2 decoder."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch

from bical.compute.cache import Memo
from bical.compute.models import ModelFiles, encoder_width, model_size, resolve_model
from bical.compute.runtime import Runtime, seeded
from bical.compute.seeds import derive_rng, derive_seed
from bical.data.findings import NO_FINDING
from bical.data.studies import Studies
from bical.encoders.backbone import load_backbone
from bical.encoders.image import ImageEncoder, VisionModel
from bical.encoders.pixels import Pixels, Preprocessing
from bical.encoders.settings import Encoding
from bical.errors import BicalError
from bical.generator.encoder_decoder import build, guidance, migrations, saving
from bical.generator.encoder_decoder.decode import beam_search, greedy
from bical.generator.encoder_decoder.gpt2 import teacher_force
from bical.generator.encoder_decoder.kv_cache import bytes_for_a_report
from bical.generator.encoder_decoder.settings import Decoding, Recipe
from bical.generator.interface import Context, Traits
from bical.generator.model_checks import image_encoder_use
from bical.generator.text_model import TextModel, Written
from bical.generator.train import train

_STANDARDISE_ON = 4096
_EXPORTED_ENCODERS = Memo("exported-encoders")
"""From an export's fingerprint to that of the frozen encoder in it, whose cached features it can
use. This is not in the export, as a folder from elsewhere must not choose where features go."""
# Masks are drawn a batch at a time, so passes repeat only if the batch never changes.
_DROPOUT_REPORTS = {"cpu": 256, "cuda": 1024}
# A CPU is quickest on a few images at a time, which stay in its cache.
_CPU_IMAGES = 4


class EncoderDecoder(TextModel):
    """A `Generator`, whose network is a `BicalModel`."""

    version: ClassVar[int] = 1
    Settings: ClassVar[type] = Recipe
    distributions_at_once = 16  # A report's, over GPT-2's vocabulary, take about 10 MB.

    def __init__(self, recipe: Recipe, context: Context) -> None:
        super().__init__(recipe, context)
        self._label, self._encoder_name = context.label, recipe.architecture.encoder

    @staticmethod
    def traits(recipe: Recipe) -> Traits:
        shape = recipe.architecture
        encoder = image_encoder_use("generator.encoder", Encoding(shape.encoder, grid=shape.grid))
        uses = [encoder if shape.freeze_encoder else replace(encoder, features=None)]
        if shape.decoder:
            longest = max(recipe.training.max_tokens, recipe.decoding.max_new_tokens)
            uses.append(build.decoder_use(shape.decoder, longest))
        return Traits(
            tuple(use.model for use in uses),
            uses_labeler=recipe.guidance.enabled,
            writes_untrained=bool(shape.decoder),  # A new decoder has no tokenizer until `fit`.
            model_uses=tuple(uses),
        )

    @staticmethod
    def disk_bytes(recipe: Recipe, runtime: Runtime) -> tuple[int, int]:
        shape = recipe.architecture
        if shape.decoder:  # Cross-attention adds about a seventh to a pretrained decoder.
            model = (model_size(shape.decoder)[0] or 0) * 8 // 7
        else:
            model = 4 * shape.width * (16 * shape.layers * shape.width + shape.vocabulary + 1800)
        if shape.freeze_encoder:
            return model, 4 * (1 + shape.grid**2) * encoder_width(shape.encoder)
        return model + (model_size(shape.encoder)[0] or 0), 224 * 224

    @cached_property
    def inputs(self) -> Any:
        """What the network reads: a frozen `ImageEncoder`'s features, or `Pixels`."""
        architecture = self.settings.architecture
        if architecture.freeze_encoder:
            return ImageEncoder.pretrained(architecture.encoder, self.runtime, architecture.grid)
        return Pixels(Preprocessing.of_model(resolve_model(architecture.encoder).path))

    def fit(self, studies: Studies, reports: Sequence[str]) -> pd.DataFrame:
        self._prepare(studies, reports)
        if self.steps == 0 and self.network.config.grid:
            self._standardise(self._read(studies[:_STANDARDISE_ON]))
        if self.settings.guidance.enabled:
            findings = self._label(reports).drop(columns=NO_FINDING, errors="ignore") == 1
            self._add_guide(list(findings.columns), studies[:1])
            history = self._fine_tune(studies, list(reports), findings.to_numpy())
            if len(read := np.flatnonzero(self._label(reports, strict=True)[NO_FINDING].notna())):
                self._fit_predictor(studies[read], findings.to_numpy()[read])
        else:
            self.network.guide = self.network.config.guide = None
            history = self._fine_tune(studies, list(reports))
        self.steps += len(history)
        return history

    def adapt(self, texts: Sequence[str], example: Studies) -> pd.DataFrame:
        self._build(example, texts)
        return self._fine_tune(None, list(texts))

    def generate(self, studies: Studies) -> pd.DataFrame:
        decoding = self.settings.decoding
        search = greedy if decoding.beams == 1 else beam_search
        size = max(self._reports_at_once(self._prepare(studies)[:1]) // decoding.beams, 1)

        def write(batch: Studies) -> pd.DataFrame:
            states, findings = self._encode(batch)
            table = self._table(search(self.network, states, decoding))
            if self.network.guide:
                table["findings"] = ["; ".join(names) for names in findings]
            return table

        return pd.concat(self._infer(studies, size, write), ignore_index=True)

    def generate_with_dropout(self, studies: Studies, passes: int, seed: int) -> pd.DataFrame:
        self._prepare(studies)
        # Where the vision model has no dropout, as ViT has none, one encoding serves all passes.
        vision = self.network.config.vision or {}
        shared = 1 if any(value for key, value in vision.items() if "drop" in key) else passes

        def write(batch: Studies) -> Written:
            states, _ = self._encode(batch[np.arange(len(batch)).repeat(passes // shared)])
            return greedy(self.network, states, self.settings.decoding, shared)

        size = max(_DROPOUT_REPORTS[self.network.device.type] // passes, 1)
        self.network.train()
        table = self._write_with_dropout(studies, size, write, seed)
        return table.assign(**{"pass": table.index % passes})

    def embed(self, studies: Studies) -> np.ndarray:
        """Return the first of the tokens that the decoder attends to, before any guidance."""

        def first_token(batch: Studies) -> np.ndarray:
            return self._look(batch)[1][:, 0].float().cpu().numpy().copy()

        batches = self._infer(self._prepare(studies), self.runtime.inference_batch, first_token)
        return np.concatenate(list(batches))

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        encoded = self.tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True)
        limit = self.settings.training.max_tokens
        return [[*ids, self.network.end][:limit] for ids in encoded["input_ids"]]

    def save(self, folder: Path) -> None:
        record: dict[str, Any] = {"steps": self.steps}
        pixels = None if self.network.config.grid else self.inputs.preprocessing
        if not pixels:
            record["frozen"] = {
                "encoder": self._encoder_name,
                "fingerprint": self.inputs.model.fingerprint,
            }
        saving.write(saving.Saved(self.network, self.tokenizer, pixels), folder)
        saving.ROUND_RECORD.write(folder, record)

    def load(self, folder: Path) -> None:
        """The folder's architecture replaces the recipe's."""
        record = saving.ROUND_RECORD.read(folder)
        self._take(
            migrations.read_parts(folder, record) if "in_parts" in record else saving.read(folder)
        )
        self.steps = record["steps"]
        if frozen := record.get("frozen"):
            self._encoder_name, grid = frozen["encoder"], self.network.config.grid
            self.inputs = ImageEncoder.pretrained(frozen["encoder"], self.runtime, grid)
            if self.inputs.model.fingerprint != frozen["fingerprint"]:
                raise BicalError(
                    f"The model in {folder} was trained on another revision of "
                    f"{frozen['encoder']}. Restore that revision; run.json names it."
                )

    def export(self, folder: Path, examples: Studies) -> None:
        network = deepcopy(self.network).cpu()
        network.config.decoding = self.settings.decoding.options()
        if network.config.grid:
            network.set_backbone(load_backbone(resolve_model(self._encoder_name).path))
            network.config.vision = build.describe(network.backbone)
        saving.export(saving.Saved(network, self.tokenizer, self.inputs.preprocessing), folder)
        exact = copy(self)
        exact.runtime = replace(self.runtime, precision="fp32")
        report = exact.generate(examples[:1])["generated"][0]
        expected = np.stack(list(exact.log_probabilities(examples, report)))
        saving.check_export(folder, examples, self.tokenize([report])[0], expected)
        if network.config.grid:
            _EXPORTED_ENCODERS.put(
                {ModelFiles("", folder).fingerprint: self.inputs.model.fingerprint}
            )

    @classmethod
    def open_export(cls, folder: Path, runtime: Runtime) -> Self:
        saved: Any = saving.read(folder)
        network, options = saved.network, saved.network.config.decoding
        values = [options.get(name) or usual for name, usual in Decoding().options().items()]
        generator = cls(Recipe(decoding=Decoding(*values)), Context(runtime))
        generator._take(saved)
        if grid := network.config.grid:
            own = ModelFiles("", folder).fingerprint
            fingerprint = _EXPORTED_ENCODERS.get([own]).get(own, own)
            model = VisionModel(lambda: network.backbone, fingerprint, saved.preprocessing)
            encoding = Encoding(str(folder), grid=grid)
            generator.inputs = ImageEncoder(encoding, runtime, model=model, needs_cache=False)
        return generator

    def _standardise(self, features: torch.Tensor) -> None:
        """Chest films look much alike to a general encoder. Standardising leaves what differs."""
        mean = features.mean(0)
        spread = (features - mean).square().mean((0, 1)).sqrt()
        self.network.mean.copy_(mean)
        self.network.scale.copy_(torch.where(spread > 1e-4, spread, 1.0))

    def train_in_process(
        self, studies: Studies | None, texts: Sequence[str], findings: np.ndarray | None = None
    ) -> pd.DataFrame:
        """With no studies, only the language model is trained."""
        network, reports = self.network, self.tokenize(texts)
        for name, parameter in network.named_parameters():
            language_only = name.startswith("decoder.") and "cross" not in name
            parameter.requires_grad_(language_only or studies is not None)

        def read(rows: list[int]) -> tuple[list[int], Any]:
            return rows, None if studies is None else self._read(studies[rows])

        def summed_loss(piece: tuple[list[int], Any]) -> torch.Tensor:
            rows, inputs = piece
            states = None if inputs is None else self._states(inputs)
            if findings is not None:
                present = torch.tensor(findings[rows]).to(network.device, non_blocking=True)
                states = network.guide(states, present)
            logits, targets = teacher_force(network, states, [reports[row] for row in rows])
            return torch.nn.functional.cross_entropy(logits, targets, reduction="sum")

        lengths = np.array([len(ids) for ids in reports])
        weights = None if findings is None else guidance.sampling_weights(findings)
        plan = (self.settings.training, self.runtime, self.seed, self.steps)
        return train(network, read, summed_loss, lengths, *plan, weights)

    def _add_guide(self, findings: list[str], example: Studies) -> None:
        """A model from an earlier round keeps its guide, if the findings are the same."""
        from bical.generator.encoder_decoder.modeling_bical import Guide

        network, strength = self.network, self.settings.guidance.strength
        if not network.guide or network.guide.findings != findings:
            grid = self.settings.architecture.grid
            network.config.guide = {
                "findings": findings,
                "features": self._guide_inputs(example, grid)[0].numel(),
                "width": network.decoder.config.n_embd,
                "strength": strength,
                "grid": grid,
            }
            with seeded(derive_seed(self.seed, "guide")):
                network.guide = Guide(**network.config.guide).to(network.device)
        network.guide.strength = network.config.guide["strength"] = strength

    def _fit_predictor(self, studies: Studies, findings: np.ndarray) -> None:
        """This comes after training, which may have changed the encoder."""
        guide, order = self.network.guide, derive_rng(self.seed, "predictor")
        rows = np.sort(order.permutation(len(studies))[: guidance.MOST_STUDIES])
        present = torch.tensor(findings[rows])
        features = self._guide_inputs(studies[rows], guide.grid)
        guidance.fit_predictor(guide, features, present)

    def _guide_inputs(self, studies: Studies, grid: int) -> torch.Tensor:
        def pooled(batch: Studies) -> Any:
            return self.network.guide_inputs(*self._look(batch), grid).clone()

        batches = self._infer(self._prepare(studies), self.runtime.inference_batch, pooled)
        return torch.cat(list(batches))

    def _prepare(self, studies: Studies, texts: Sequence[str] = ()) -> Studies:
        self._build(studies, texts)
        self.inputs.prepare(studies)
        return studies

    def _build(self, studies: Studies, texts: Sequence[str]) -> None:
        if self.network:
            return
        architecture = self.settings.architecture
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

    def _logits(self, studies: Studies, reports: list[list[int]]) -> torch.Tensor:
        return teacher_force(self.network, self._encode(studies)[0], reports)[0]

    def _reports_at_once(self, example: Studies) -> int:
        if not self._image_tokens:
            self._image_tokens = next(self._infer(example, 1, self._look))[1].shape[1]
        longest, config = self.settings.decoding.max_new_tokens, self.network.decoder.config
        each = bytes_for_a_report(config, self._image_tokens, longest, self.runtime.dtype())
        return self.runtime.reports_at_once(each)
