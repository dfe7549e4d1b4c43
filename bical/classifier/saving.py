"""Saving a classifier, and opening ours or a published one."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file, save_model

from bical.classifier.folder import ClassifierFolder, ClassifierRecord
from bical.classifier.labels import NEGATIVE, POSITIVE, Label
from bical.classifier.model import Classifier, Network, fast_tokenizer
from bical.classifier.settings import ModelSettings
from bical.compute.files import atomic, remove
from bical.compute.models import quiet_transformers, resolve_model, token_limit
from bical.compute.runtime import Runtime, seeded
from bical.encoders.backbone import load_pretrained
from bical.errors import BicalError

log = logging.getLogger(__name__)


def save_weights(classifier: Classifier, folder: ClassifierFolder) -> None:
    """Replace the weights. The folder cannot be opened again until `save_record` is called."""
    remove(folder.record_file)
    remove(folder.encoder)
    with atomic(folder.encoder) as partial:
        # The encoder's own save_pretrained imports DeepSpeed, which is slow and prints to stdout.
        classifier.network.encoder.config.save_pretrained(partial)
        save_model(classifier.network.encoder, str(partial / "model.safetensors"), {"format": "pt"})
        classifier.tokenizer.save_pretrained(partial)
    with atomic(folder.head) as partial:
        save_file(classifier.network.head.state_dict(), partial)


def save_record(
    classifier: Classifier, model: ModelSettings, folder: ClassifierFolder, about: dict[str, Any]
) -> None:
    record = ClassifierRecord(
        labels=classifier.labels,
        model=model,
        max_tokens=classifier.max_tokens,
        temperature=classifier.temperature,
        review=classifier.review,
        about=about,
    )
    folder.write_record(record)


def load_classifier(folder: ClassifierFolder, runtime: Runtime) -> Classifier:
    record = folder.record()
    try:
        (folder.encoder / "model.safetensors").stat()
        with seeded(0):
            network = Network(load_pretrained(folder.encoder), record.labels, record.model)
        network.head.load_state_dict(load_file(folder.head))
        tokenizer = fast_tokenizer(folder.encoder)
    except Exception as error:  # each library has its own errors for a damaged file
        raise folder.damaged(error) from None
    network.to(runtime.torch_device()).eval()
    limit, temperature = record.max_tokens, record.temperature
    return Classifier(network, tokenizer, record.labels, limit, runtime, temperature, record.review)


def open_classifier(name: str, runtime: Runtime, classes: Sequence[str] = ()) -> Classifier:
    """Load a trained folder, or a Hugging Face classifier, whose classes `classes` renames."""
    runtime.check()
    if not (folder := trained_folder(name)):
        return _published(name, runtime, classes)
    if classes:
        raise BicalError("--classes is for published models. A trained one knows its classes.")
    return load_classifier(folder, runtime)


def trained_folder(name: str) -> ClassifierFolder | None:
    """Return the folder, if `name` is meant as one of ours and not as a Hugging Face model."""
    path = Path(name).expanduser()
    local = path.exists() or name.startswith(("/", ".", "~"))
    return ClassifierFolder(path) if local and not (path / "config.json").exists() else None


def without_fine_tuning(name: str, like: Classifier) -> Classifier:
    """Return `like` with the pretrained encoder `name` and no head. Only its `states` work."""
    try:
        path = resolve_model(name).path
    except BicalError as error:
        cure = "Name the encoder from before fine-tuning with --before."
        raise BicalError(f"{error} {cure}", error.details) from None
    encoder, tokenizer = load_pretrained(path).to(like.device), fast_tokenizer(path)
    limit = min(like.max_tokens, token_limit(encoder, tokenizer))
    network = torch.nn.ModuleDict({"encoder": encoder})
    return replace(like, network=network, tokenizer=tokenizer, max_tokens=limit)


class _Published(torch.nn.Module):
    def __init__(self, model: Any, independent: bool) -> None:
        super().__init__()
        self.model, self._independent = model, independent

    @property
    def encoder(self) -> Any:
        return self.model.base_model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        logits = self.model(input_ids=ids, attention_mask=mask).logits
        if self._independent:  # a sigmoid is a softmax against zero
            return torch.stack([torch.zeros_like(logits), logits], dim=2).flatten(1)
        return logits


def _published(name: str, runtime: Runtime, classes: Sequence[str]) -> Classifier:
    path = resolve_model(name).path
    model, loading = _load_published(name, path)
    if loading["mismatched_keys"]:
        # Some configurations leave out the number of classes, which the weights then give.
        _, saved_shape, _ = min(loading["mismatched_keys"])
        model, loading = _load_published(name, path, num_labels=saved_shape[0])
    config = model.config
    if loading["missing_keys"] or loading["mismatched_keys"] or config.problem_type == "regression":
        raise BicalError(
            f"{name} has no trained head for classifying texts. To train one on it, use "
            f"`bical classifier train --set model.encoder={name}`."
        )
    names = list(classes) or [config.id2label[number] for number in range(config.num_labels)]
    if len(set(names)) != config.num_labels or len(names) != config.num_labels:
        raise BicalError(f"{name} has {config.num_labels} classes. Name each once in --classes.")
    if names[0] == "LABEL_0":
        log.warning("%s does not name its classes. --classes names them, in its order.", name)
    independent = config.problem_type == "multi_label_classification" or len(names) == 1
    labels = [Label(finding, (NEGATIVE, POSITIVE)) for finding in names]
    network = _Published(model, independent).to(runtime.torch_device()).eval()
    tokenizer = fast_tokenizer(path)
    return Classifier(
        network,
        tokenizer,
        tuple(labels) if independent else (Label("label", tuple(names)),),
        token_limit(network.encoder, tokenizer),
        runtime,
    )


def _load_published(name: str, path: Path, **changes: int) -> tuple[Any, dict[str, Any]]:
    from transformers import AutoModelForSequenceClassification

    quiet_transformers()
    try:
        return AutoModelForSequenceClassification.from_pretrained(
            path,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **changes,
        )
    except Exception as error:  # as in load_classifier
        message = f"transformers cannot load {name} as a classifier of texts."
        raise BicalError(message, str(error)[:2000]) from None
