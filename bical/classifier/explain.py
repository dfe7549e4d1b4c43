"""Attributing an answer to words, by integrated gradients (Sundararajan et al. 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from captum.attr import LayerIntegratedGradients

from bical.classifier import scores
from bical.classifier.labels import BLANK, NEGATIVE, Label, class_slices
from bical.classifier.model import Classifier
from bical.classifier.tokens import Tokens, pad
from bical.errors import BicalError

_STEPS = (32, 96, 288)
_TOKENS_AT_ONCE = 2048


@dataclass(frozen=True)
class Explanation:
    label: Label
    answer: str
    confidence: float
    explained: str
    """The class that positive attributions support."""
    spans: np.ndarray
    """(tokens, 2): where each token starts and ends in the report."""
    attributions: np.ndarray
    change: float
    """That class's log-odds minus those of a masked report. The attributions sum to this."""
    nothing_found: bool
    """Whether the classifier finds none of its labels in the report."""

    @property
    def converged(self) -> bool:
        return bool(
            abs(self.attributions.sum() - self.change) <= max(0.05 * abs(self.change), 0.05)
        )


def choose_labels(classifier: Classifier, names: Sequence[str]) -> list[int]:
    known = [label.name.casefold() for label in classifier.labels]
    if stray := [name for name in names if name.casefold() not in known]:
        listing = ", ".join(label.name for label in classifier.labels)
        raise BicalError(
            f"The classifier has no label {stray[0]!r}.", f"Its labels are: {listing}."
        )
    return [known.index(name.casefold()) for name in names]


def explain(classifier: Classifier, text: str, places: Sequence[int] = ()) -> list[Explanation]:
    """Explain the labels at `places`, or else those found, or else the least confident one."""
    (tokens,) = classifier.tokenize([text])
    labels = classifier.labels
    answers = scores.answer(classifier.logits([tokens]), labels, classifier.temperature)
    said = [label.classes[number] for label, number in zip(labels, answers.classes[0], strict=True)]
    found = [place for place, name in enumerate(said) if name not in (BLANK, NEGATIVE)]
    explanations = []
    for place in places or found or [int(answers.confidences[0].argmin())]:
        label, words = labels[place], tokens.spans[:, 1] > tokens.spans[:, 0]
        # For a finding that is absent, a reader wants to see what spoke for it and against.
        absent = label.coded and place not in found
        explained = "positive" if absent and "positive" in label.classes else said[place]
        at, number = class_slices(labels)[place], label.classes.index(explained)
        for steps in _STEPS:
            attributions, change = _attribute(classifier, tokens, at, number, steps)
            explanation = Explanation(
                label,
                said[place],
                float(answers.confidences[0, place]),
                explained,
                tokens.spans[words],
                attributions[words],
                change,
                nothing_found=not found,
            )
            if explanation.converged:
                break
        explanations.append(explanation)
    return explanations


def _attribute(
    classifier: Classifier, tokens: Tokens, at: slice, number: int, steps: int
) -> tuple[np.ndarray, float]:
    def log_odds(ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        logits = classifier.network(ids, mask)[:, at] / classifier.temperature
        others = torch.cat([logits[:, :number], logits[:, number + 1 :]], dim=1)
        return logits[:, number] - others.logsumexp(dim=1)

    tokenizer = classifier.tokenizer
    ids, mask = pad([tokens], tokenizer, classifier.device)
    blanked = ids.clone()
    words = np.flatnonzero(tokens.spans[:, 1] > tokens.spans[:, 0])
    # Padding is the last resort, because RoBERTa derives its positions from the padding.
    blanks = (tokenizer.mask_token_id, tokenizer.unk_token_id, tokenizer.pad_token_id, 0)
    blanked[0, words] = next(int(blank) for blank in blanks if blank is not None)
    embeddings = classifier.network.encoder.get_input_embeddings()
    attributions = LayerIntegratedGradients(log_odds, embeddings).attribute(
        ids,
        blanked,
        additional_forward_args=(mask,),
        n_steps=steps,
        internal_batch_size=max(_TOKENS_AT_ONCE // ids.shape[1], 1),
    )
    with torch.no_grad():
        change = (log_odds(ids, mask) - log_odds(blanked, mask)).item()
    return attributions[0].sum(dim=1).detach().cpu().numpy()[: len(tokens.ids)], change
