"""Use a classifier from `bical classifier train` as a labeler."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bical.classifier.folder import ClassifierFolder
from bical.classifier.labels import CODES
from bical.compute.cache import digest, file_digests
from bical.compute.runtime import Runtime
from bical.errors import BicalError
from bical.metrics.clinical import finding_metric

if TYPE_CHECKING:
    from bical.classifier.model import Classifier


class TrainedLabeler:
    """A label with CheXpert's classes becomes one finding. Any other becomes one for each class."""

    name = "classifier"

    def __init__(self, path: Path, device: str = "cpu") -> None:
        self._folder, self._device = ClassifierFolder(path), device
        record = self._folder.record()
        self.findings = tuple(
            finding
            for label in record.labels
            for finding in (
                [label.name] if label.coded else [f"{label.name}: {c}" for c in label.classes]
            )
        )
        _check_names(self.findings, path)
        try:
            encoder = sorted(self._folder.encoder.glob("[!.]*"))
            files = [self._folder.head, self._folder.encoder / "model.safetensors", *encoder]
            outputs = record.model_dump(include={"labels", "model", "max_tokens"})
            self.version = digest("classifier", 1, outputs, file_digests(files))[:12]
        except OSError as error:
            raise self._folder.damaged(error) from None

    @cached_property
    def _classifier(self) -> "Classifier":
        from bical.classifier.saving import load_classifier  # loads torch

        return load_classifier(self._folder, Runtime(device=self._device))

    def label(self, texts: Sequence[str]) -> np.ndarray:
        from bical.classifier.predict import answer_reports

        classes = answer_reports(self._classifier, texts)[0].classes
        return np.column_stack(
            [
                np.array([CODES[name] for name in label.classes])[predicted]
                if label.coded
                else np.eye(len(label.classes))[predicted]
                for label, predicted in zip(self._classifier.labels, classes.T, strict=True)
            ]
        )


def _check_names(findings: Sequence[str], path: Path) -> None:
    """Refuse findings that would share a metric's name, or clash with a round's own columns."""
    seen: dict[str, str] = {}
    for finding in findings:
        other = seen.setdefault(finding_metric(finding, "f1"), finding)
        if other != finding or finding in ("id", "side"):
            clash = f"is too similar to {other!r}" if other != finding else "is a reserved name"
            raise BicalError(
                f"{path} cannot be a labeler: its finding {finding!r} {clash}. Rename it under "
                "`labels` in its classifier.json."
            )
