"""Writing reports with transformers' `generate`, and scoring reports that are given."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

import torch

from bical.generator.settings import Decoding
from bical.generator.text_model import Written
from bical.generator.vision_language.chat import Chat


def teacher_force(
    model: Any, inputs: dict[str, Any], reports: Sequence[list[int]]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return logits (T, vocabulary) and targets (T,) for all T tokens of the reports, in order.

    `inputs` are from `Chat.with_reports`. No token of a prompt, and no padding, is among the T.
    """
    kept = max(map(len, reports)) + 1
    only_last = "logits_to_keep" in signature(model.forward).parameters
    logits = model(
        **inputs, use_cache=False, **{"logits_to_keep": kept} if only_last else {}
    ).logits
    tokens = [
        (row, at - kept, token) for row, ids in enumerate(reports) for at, token in enumerate(ids)
    ]
    rows, places, targets = torch.tensor(tokens).to(logits.device, non_blocking=True).T
    return logits[rows, places].float(), targets


def search(model: Any, chat: Chat, prompts: dict[str, Any], decoding: Decoding) -> Written:
    """Return each report's tokens and, from a greedy search only, their mean log-probability."""
    from transformers import NoRepeatNGramLogitsProcessor, SuppressTokensLogitsProcessor

    start = prompts["input_ids"].shape[1]
    noted: list[torch.Tensor] = []
    bans = [SuppressTokensLogitsProcessor(chat.never_written, prompts["input_ids"].device)]
    if decoding.no_repeat_ngram:
        bans.append(NoRepeatNGramLogitsProcessor(decoding.no_repeat_ngram))

    def restrict(tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        allowed = logits
        # The prompt is left out, so that a report may repeat the indication's words.
        for ban in bans:
            allowed = ban(tokens[:, start:], allowed)
        # transformers can return every step's logits instead, but those take gigabytes.
        if decoding.beams == 1:
            noted.append(logits.log_softmax(-1).gather(1, allowed.argmax(-1, keepdim=True)))
        return allowed

    found = model.generate(
        **prompts,
        do_sample=False,
        use_cache=True,
        num_beams=decoding.beams,
        max_new_tokens=decoding.max_new_tokens,
        eos_token_id=chat.stops,
        pad_token_id=chat.end,
        logits_processor=[restrict],
    )
    reports = []
    for ids in found[:, start:].tolist():
        ends = (place + 1 for place, token in enumerate(ids) if token in chat.stops)
        reports.append(ids[: next(ends, None)])
    chosen = zip(torch.cat(noted, 1).double().cpu(), reports, strict=True) if noted else ()
    return reports, [float(row[: len(ids)].mean()) for row, ids in chosen]
