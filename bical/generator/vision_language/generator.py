"""A generator that is a pretrained vision-language model with a LoRA adapter."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch

from bical.compute.cache import digest, file_digests
from bical.compute.models import ModelFiles, resolve_model
from bical.compute.runtime import Runtime, seeded
from bical.compute.seeds import derive_seed
from bical.data.studies import Studies, Study
from bical.errors import BicalError
from bical.generator.interface import Context, Traits
from bical.generator.settings import Decoding
from bical.generator.text_model import TextModel, Written
from bical.generator.train import train
from bical.generator.vision_language import decode, network, saving
from bical.generator.vision_language.chat import Chat
from bical.generator.vision_language.inputs import Inputs
from bical.generator.vision_language.settings import VisionLanguageSettings

_EXPORTED_BASE = "base"
# These are fixed, since the batch affects a result's last digits, and the masks of dropout.
_REPORTS_AT_ONCE = {"cpu": 16, "cuda": 32}


class VisionLanguage(TextModel):
    """A `Generator`, whose network is a `PeftModel`. The pretrained weights never change."""

    version: ClassVar[int] = 1
    Settings: ClassVar[type] = VisionLanguageSettings
    distributions_at_once = 4  # A report's, over a large vocabulary, take about 100 MB.

    @staticmethod
    def traits(settings: VisionLanguageSettings) -> Traits:
        options = settings.options
        return Traits(
            models=(options.model,),
            model_uses=(network.model_use(options),),
            uses_whole_study=options.images > 1 or options.indication,
            writes_untrained=True,
        )

    check_settings = staticmethod(network.check_settings)
    disk_bytes = staticmethod(network.disk_bytes)

    def fit(self, studies: Studies, reports: Sequence[str]) -> pd.DataFrame:
        history = self._fine_tune(self._prepare(studies), list(reports))
        self.steps += len(history)
        return history

    def train_in_process(self, studies: Studies, texts: Sequence[str]) -> pd.DataFrame:
        studies, reports = self._prepare(studies), self.tokenize(texts)

        def read(rows: list[int]) -> tuple[dict[str, Any], list[list[int]]]:
            some = [reports[row] for row in rows]
            return self.chat.with_reports(self._inputs.read(studies[rows]), some), some

        def summed_loss(piece: tuple[dict[str, Any], list[list[int]]]) -> torch.Tensor:
            inputs = self._inputs.to_device(piece[0])
            logits, targets = decode.teacher_force(self._model, inputs, piece[1])
            return torch.nn.functional.cross_entropy(logits, targets, reduction="sum")

        lengths = np.array([len(ids) for ids in reports])
        plan = (self.settings.training, self.runtime, self.seed, self.steps)
        return train(self.network, read, summed_loss, lengths, *plan)

    def generate(self, studies: Studies) -> pd.DataFrame:
        beams = self.settings.decoding.beams
        size = self.runtime.generation_batch or _REPORTS_AT_ONCE[self.runtime.torch_device().type]
        write = partial(self._write, self.settings.decoding)
        batches = self._infer(self._prepare(studies), max(size // beams, 1), write)
        return pd.concat(map(self._table, batches), ignore_index=True)

    def generate_with_dropout(self, studies: Studies, passes: int, seed: int) -> pd.DataFrame:
        """The dropout is the adapter's, so the passes differ only once that has been trained."""
        repeated = self._prepare(studies)[np.arange(len(studies)).repeat(passes)]
        if not self.steps:
            raise BicalError(
                "An untrained adapter has no effect, and so its dropout has none. Set "
                "first_batch=random."
            )
        size = _REPORTS_AT_ONCE[self.runtime.torch_device().type]
        for name, module in self.network.named_modules():
            if name.endswith("lora_dropout"):
                module.train()
        greedy = partial(self._write, replace(self.settings.decoding, beams=1))
        table = self._write_with_dropout(repeated, size, greedy, seed)
        return table.assign(**{"pass": table.index % passes})

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        return self.chat.tokenize(texts, self.settings.training.max_tokens)

    def embed(self, studies: Studies) -> np.ndarray:
        """Return the model's last layer, averaged over a prompt with the main image alone."""

        def mean_state(batch: Studies) -> np.ndarray:
            inputs = self._inputs.to_device(self._inputs.read(batch))
            states = self._model.base_model(**inputs, use_cache=False).last_hidden_state
            return states.float().mean(1).cpu().numpy()

        # With no view and no indication, all prompts have one length, and none is padded.
        alone = Studies(tuple(Study((study.images[0]._replace(view=""),)) for study in studies))
        size = _REPORTS_AT_ONCE[self.runtime.torch_device().type]
        return np.concatenate(list(self._infer(self._prepare(alone), size, mean_state)))

    def save(self, folder: Path) -> None:
        """Only the adapter is written."""
        self._ensure_built()
        options, decoding = self.settings.options, self.settings.decoding
        description = saving.Description(options, decoding, self._fingerprint, self.steps)
        saving.write(self.network, description, folder)

    def load(self, folder: Path) -> None:
        """The folder's model, prompt and adapter replace those of the settings."""
        saved = saving.read_description(folder)
        files = resolve_model(saved.options.model)
        if _fingerprint(files) != saved.fingerprint:
            raise BicalError(
                f"The adapter in {folder} was trained on another revision of {files.name}. "
                "Restore that revision; run.json names it."
            )
        self.settings, self.steps = replace(self.settings, options=saved.options), saved.steps
        self._build(files, saved.fingerprint)
        saving.read_weights(self.network, folder)

    def export(self, folder: Path, examples: Studies) -> None:
        """Write the adapter, and beside it a copy of the pretrained model."""
        self.save(folder)
        resolve_model(self.settings.options.model).copy_to(folder / _EXPORTED_BASE)
        ours = next(self.log_probabilities(examples[:1], "No acute disease."))
        exported = self.open_export(folder, self.runtime)
        exported.settings = replace(exported.settings, training=self.settings.training)
        theirs = next(exported.log_probabilities(examples[:1], "No acute disease."))
        if not torch.allclose(
            torch.as_tensor(ours).exp(), torch.as_tensor(theirs).exp(), atol=0.02
        ):
            raise BicalError("The exported model gives other probabilities than the trained one.")

    @classmethod
    def open_export(cls, folder: Path, runtime: Runtime) -> Self:
        saved = saving.read_description(folder)
        settings = VisionLanguageSettings(saved.options, decoding=saved.decoding)
        generator = cls(settings, Context(runtime))
        files = resolve_model(str(folder.absolute() / _EXPORTED_BASE))
        generator._build(files, _fingerprint(files), needs_cache=False)
        saving.read_weights(generator.network, folder)
        generator.steps = saved.steps
        return generator

    def _ensure_built(self) -> None:
        if not self.network:
            files = resolve_model(self.settings.options.model)
            self._build(files, _fingerprint(files))

    def _build(self, files: ModelFiles, fingerprint: str, needs_cache: bool = True) -> None:
        network.require_peft()
        options, self._fingerprint = self.settings.options, fingerprint
        self.chat = Chat(files.path, options)
        self.tokenizer = self.chat.tokenizer
        self.runtime = network.without_overflow(self.runtime, files)
        self._model = network.load_base(files.path, self.runtime.dtype())
        with seeded(derive_seed(self.seed, "weights")):
            self.network = network.add_adapter(self._model, options)
        try:
            self.network.to(self.runtime.torch_device()).eval()
        except torch.OutOfMemoryError as error:
            raise BicalError(
                f"{options.model} does not fit in the GPU's free memory. Run one worker on each "
                "GPU, or choose a smaller model."
            ) from error
        plan = (options, self.runtime, fingerprint, needs_cache)
        self._inputs = Inputs(self._model, self.chat, *plan)

    def _prepare(self, studies: Studies) -> Studies:
        self._ensure_built()
        return self._inputs.prepare(studies)

    def _logits(self, studies: Studies, reports: list[list[int]]) -> torch.Tensor:
        inputs = self.chat.with_reports(self._inputs.read(studies), reports)
        return decode.teacher_force(self._model, self._inputs.to_device(inputs), reports)[0]

    def _write(self, decoding: Decoding, studies: Studies) -> Written:
        prompts = self._inputs.to_device(self._inputs.read(studies))
        reports, means = decode.search(self._model, self.chat, prompts, decoding)
        if decoding.beams > 1:  # The probabilities are the model's own, not the search's scores.
            logits = self._logits(studies, reports)
            targets = torch.tensor(
                [token for ids in reports for token in ids], device=logits.device
            )
            losses = torch.nn.functional.cross_entropy(logits, targets, reduction="none").cpu()
            means = [-float(part.mean()) for part in losses.split([len(ids) for ids in reports])]
        return reports, means


def _fingerprint(files: ModelFiles) -> str:
    """Unlike the run's own fingerprint of the model, this covers the chat template."""
    return digest(file_digests([*files.files, *files.chat_files]))
