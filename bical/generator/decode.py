"""Writing reports from encoded images."""

from typing import Any

import torch

from bical.generator.network import Network, Tokens
from bical.generator.recipe import Decoding

# Dropping finished rows copies the attention cache, so it waits until this share has finished.
_DROP_AT = 0.25


def greedy(
    network: Network, states: torch.Tensor, decoding: Decoding
) -> tuple[list[list[int]], list[float]]:
    """Each report's tokens, and their mean log-probability, the end token counted."""
    from transformers import NoRepeatNGramLogitsProcessor

    count, device = len(states), states.device
    tokens = torch.full((count, decoding.max_new_tokens + 1), network.end, device=device)
    total = torch.zeros(count, device=device, dtype=torch.float64)
    lengths = torch.zeros(count, device=device, dtype=torch.long)
    rows = torch.arange(count, device=device)
    writing = torch.ones(count, device=device, dtype=torch.bool)
    cache: Any = None
    for step in range(decoding.max_new_tokens):
        output = network.decoder.transformer(
            tokens[rows, step, None], cache, encoder_hidden_states=states, use_cache=True
        )
        cache = output.cache
        scores = network.decoder.lm_head(output.last_hidden_state[:, -1]).float().log_softmax(-1)
        allowed = scores
        if decoding.no_repeat_ngram:
            ban = NoRepeatNGramLogitsProcessor(decoding.no_repeat_ngram)
            allowed = ban(tokens[rows, : step + 1], scores.clone())
        chosen = allowed.argmax(-1)
        tokens[rows, step + 1] = chosen
        total[rows] += scores.gather(1, chosen[:, None])[:, 0].where(writing, 0)
        lengths[rows] += writing
        writing = writing & (chosen != network.end)
        left = int(writing.sum())
        if not left:
            break
        if left <= len(rows) * (1 - _DROP_AT):
            keep = writing.nonzero()[:, 0]
            rows, states, writing = rows[keep], states[keep], writing[keep]
            cache.batch_select_indices(keep)
    reports = [ids[:n] for ids, n in zip(tokens[:, 1:].tolist(), lengths.tolist(), strict=True)]
    return reports, (total / lengths).tolist()


def beam_search(
    network: Network, states: torch.Tensor, decoding: Decoding
) -> tuple[list[list[int]], list[float]]:
    """As `greedy`. The probabilities are the model's own, not the search's scores."""
    start = torch.full((len(states), 1), network.end, device=states.device)
    found = network.decoder.generate(
        start,
        attention_mask=torch.ones_like(start),
        encoder_hidden_states=states,
        max_new_tokens=decoding.max_new_tokens,
        num_beams=decoding.beams,
        no_repeat_ngram_size=decoding.no_repeat_ngram,
        do_sample=False,
        pad_token_id=network.end,
    )
    reports = [
        ids[: ids.index(network.end) + 1] if network.end in ids else ids
        for ids in found[:, 1:].tolist()
    ]
    return reports, mean_log_probabilities(network, states, reports)


def mean_log_probabilities(network: Network, states: torch.Tensor, reports: Tokens) -> list[float]:
    logits, targets = network.teacher_force(states, reports)
    losses = torch.nn.functional.cross_entropy(logits, targets, reduction="none")
    return [-float(part.mean()) for part in losses.split([len(ids) for ids in reports])]
