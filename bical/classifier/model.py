"""A classifier in memory: an encoder under one head, its tokenizer, and its outputs' meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from bical.classifier.examples import Examples
from bical.classifier.labels import Label, Review, class_slices
from bical.classifier.settings import ClassifierSettings, ModelSettings
from bical.classifier.tokens import Tokens, pad, tokenize
from bical.compute.models import load_tokenizer, resolve_model, token_limit
from bical.compute.progress import track
from bical.compute.runtime import Runtime, in_batches, seeded
from bical.compute.seeds import derive_seed
from bical.encoders.backbone import load_pretrained
from bical.errors import BicalError

# A new every-token head gives about these logits to a token of a class's name, and to any other.
_AT_NAME, _ELSEWHERE = 0.0, -8.0
_TYPICAL_TEXTS = 64
_CPU_BATCH = 16  # larger ones only add padding


class Network(nn.Module):
    """Its outputs are the classes of every label in turn."""

    def __init__(self, encoder: Any, labels: Sequence[Label], settings: ModelSettings) -> None:
        super().__init__()
        if getattr(encoder, "pooler", None) is not None:
            encoder.pooler = None
        self.encoder, self._settings = encoder, settings
        width, slices = encoder.config.hidden_size, class_slices(labels)
        hidden = [nn.Linear(width, width), nn.GELU(), nn.Dropout(settings.dropout)]
        self.head = nn.Sequential(
            nn.Dropout(settings.dropout),
            *(hidden if settings.head_layers == 2 else []),
            nn.Linear(width, slices[-1].stop),
        )
        self._firsts = [place.start for place in slices]

    def train(self, mode: bool = True) -> "Network":
        super().train(mode)
        self.encoder.train(mode and self._settings.encoder_dropout)
        return self

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """(batch, classes) logits."""
        states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        if self._settings.head_reads == "first-token":
            return self.head(states[:, 0]).float()
        scores = self.head(states).float().masked_fill(mask[..., None] == 0, -torch.inf)
        # A label's first class needs no evidence: it wins when no token supports another.
        return scores.logsumexp(dim=1).index_fill(1, ids.new_tensor(self._firsts), 0)

    @torch.no_grad()
    def start_from_names(self, names: torch.Tensor, typical: torch.Tensor) -> None:
        """Initialise each class to respond to its own name, which helps rare classes learn.

        `names` is (classes, width), the mean state of each name's tokens. `typical` is the mean
        state of the tokens of reports.
        """
        last: Any = self.head[-1]
        last.bias.fill_(_ELSEWHERE)
        if self._settings.head_layers == 1:
            away = names - typical
            last.weight.copy_(away * (_AT_NAME - _ELSEWHERE) / away.square().sum(1, keepdim=True))
            last.bias.sub_(last.weight @ typical)

    def layers(self) -> list[list[nn.Parameter]]:
        """The parameters from the top down: the head, each of the encoder's layers, the rest."""
        stacks = [module for module in self.encoder.modules() if isinstance(module, nn.ModuleList)]
        stack: Any = max(stacks, key=lambda s: sum(p.numel() for p in s.parameters()), default=[])
        depth = {id(p): number for number, layer in enumerate(stack, 1) for p in layer.parameters()}
        groups: list[list[nn.Parameter]] = [[] for _ in range(len(stack) + 1)]
        reached = 0
        for parameter in self.encoder.parameters():
            # What follows the stack, such as a last normalisation, goes with its top layer.
            reached = depth.get(id(parameter), reached)
            groups[reached].append(parameter)
        return [list(self.head.parameters()), *reversed(groups)]


@dataclass(frozen=True)
class Classifier:
    network: Any
    """A module that maps token ids and their mask to logits. It has an attribute `encoder`."""
    tokenizer: Any
    labels: tuple[Label, ...]
    max_tokens: int
    runtime: Runtime
    temperature: float = 1.0
    review: Review | None = None
    """The rule for sending reports to a person, or None if the classifier is not calibrated."""

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def tokenize(self, texts: Sequence[str] | np.ndarray) -> list[Tokens]:
        return tokenize(self.tokenizer, list(texts), self.max_tokens)

    def logits(self, tokens: Sequence[Tokens]) -> np.ndarray:
        """Return (reports, classes) logits, not yet divided by the temperature."""
        if not tokens:
            return np.empty((0, sum(len(label.classes) for label in self.labels)))
        return self._compute(self.network, tokens)

    def states(self, tokens: Sequence[Tokens], first_token: bool = True) -> np.ndarray:
        """(reports, width): the encoder's last state of the first token, or the mean of all."""

        def pool(ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            states = self.network.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
            if first_token:
                return states[:, 0]
            return (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)

        return self._compute(pool, tokens)

    @torch.no_grad()
    def _compute(self, function: Callable[..., Any], tokens: Sequence[Tokens]) -> np.ndarray:
        """Call `function(ids, mask)` on batches of similar length. Keep the reports' order."""
        order = np.argsort([-len(row.ids) for row in tokens], kind="stable")
        size = self.runtime.inference_batch
        size = min(size, _CPU_BATCH) if self.device.type == "cpu" else size

        def batch(rows: slice) -> torch.Tensor:
            inputs = pad([tokens[row] for row in order[rows]], self.tokenizer, self.device)
            return function(*inputs).cpu()

        batches = track(in_batches(len(order), size, batch), "Reading", -(-len(order) // size))
        return torch.cat(list(batches)).double().numpy()[np.argsort(order)]


def new_classifier(examples: Examples, settings: ClassifierSettings) -> Classifier:
    """Put an untrained head for the labels of `examples` on a pretrained encoder."""
    settings.runtime.check()
    path = resolve_model(settings.model.encoder).path
    with seeded(derive_seed(settings.seed, "classifier", "head")):
        encoder = load_pretrained(path)
        if encoder.config.is_encoder_decoder or encoder.main_input_name != "input_ids":
            raise BicalError(f"model.encoder {settings.model.encoder} is not a text encoder.")
        network = Network(encoder, examples.labels, settings.model)
    tokenizer = fast_tokenizer(path)
    limit = min(settings.model.max_tokens, token_limit(encoder, tokenizer))
    network.to(settings.runtime.torch_device()).eval()
    classifier = Classifier(network, tokenizer, examples.labels, limit, settings.runtime)
    if settings.model.head_reads == "every-token":
        names = [
            label.name if label.coded else name
            for label in examples.labels
            for name in label.classes
        ]
        some = examples.texts[:: max(len(examples) // _TYPICAL_TEXTS, 1)]
        named, typical = (
            torch.tensor(classifier.states(classifier.tokenize(texts), False)).to(classifier.device)
            for texts in ([name.replace("_", " ") for name in names], some)
        )
        network.start_from_names(named.float(), typical.mean(dim=0).float())
    return classifier


def fast_tokenizer(path: Path) -> Any:
    """Only a fast tokenizer tells where in the report each token lies."""
    tokenizer = load_tokenizer(path)
    if not tokenizer.is_fast:
        raise BicalError(f"{path} has no fast tokenizer. It needs a tokenizer.json or a vocab.txt.")
    return tokenizer
