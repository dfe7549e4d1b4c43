"""Writing reports from encoded images, greedily or by beam search.

Beam search finds the same reports as transformers' `generate` with its default settings. Here an
image's beams share its keys and values, and leave the batch once its search is over.
"""

from typing import Any

import torch

from bical.generator.encoder_decoder.kv_cache import KVCache
from bical.generator.settings import Decoding
from bical.generator.text_model import Written

# Asking which reports have ended makes the CPU wait for a GPU, so there it is done seldom.
_STEPS_BETWEEN_CHECKS = {"cpu": 1, "cuda": 8}


def greedy(network: Any, states: torch.Tensor, decoding: Decoding, passes: int = 1) -> Written:
    """Write `passes` reports for each image. Return their tokens and mean log-probabilities."""
    count, longest = len(states) * passes, decoding.max_new_tokens
    tokens = torch.full((count, longest + 1), network.end, device=states.device)
    log_probabilities = torch.zeros(count, longest, device=states.device)
    cache = KVCache(network.decoder, states, passes, longest)
    interval = _STEPS_BETWEEN_CHECKS[states.device.type]
    for step in range(longest):
        rows = cache.rows
        logits = cache.logits(tokens[rows, step])
        chosen = choose(logits, tokens[:, : step + 1], rows, decoding)
        tokens[rows, step + 1] = chosen
        log_probabilities[rows, step] = logits.log_softmax(-1).gather(1, chosen[:, None])[:, 0]
        if (step + 1) % interval:
            continue
        ended = (tokens[rows, step + 2 - interval : step + 2] == network.end).any(1)
        if finished := int(ended.sum()):
            if finished == len(rows):
                break
            cache.keep(~ended)
    # What a report wrote between its end and the next check is dropped.
    lengths = ((tokens[:, 1:] != network.end).cumprod(1).sum(1) + 1).clamp(max=longest)
    total = log_probabilities.double().cumsum(1).gather(1, lengths[:, None] - 1)[:, 0]
    reports = [ids[:n] for ids, n in zip(tokens[:, 1:].tolist(), lengths.tolist(), strict=True)]
    return reports, (total / lengths).tolist()


def choose(
    logits: torch.Tensor, written: torch.Tensor, rows: torch.Tensor, decoding: Decoding
) -> torch.Tensor:
    """Choose the next token of the reports `written[rows]`."""
    if decoding.no_repeat_ngram:
        logits = ban_repeats(logits, written[rows], decoding)
    return logits.max(-1).indices


def ban_repeats(scores: torch.Tensor, written: torch.Tensor, decoding: Decoding) -> torch.Tensor:
    """Give a score of minus infinity to each token that would repeat an n-gram of its report."""
    if not decoding.no_repeat_ngram:
        return scores
    from transformers import NoRepeatNGramLogitsProcessor

    banned: torch.Tensor = NoRepeatNGramLogitsProcessor(decoding.no_repeat_ngram)(written, scores)
    return banned


def beam_search(network: Any, states: torch.Tensor, decoding: Decoding) -> Written:
    """Return, for each image, the report with the highest mean log-probability, and that mean."""
    beams, longest, end = decoding.beams, decoding.max_new_tokens, network.end
    cache = KVCache(network.decoder, states, beams, longest)
    # A beam's number is image × beams + its place, as in the cache.
    numbers = torch.arange(len(states) * beams, device=states.device).view(-1, beams)
    tokens = numbers.new_full((numbers.numel(), longest + 1), end)
    best, best_lengths = tokens[::beams].clone(), numbers.new_zeros(len(states))
    # For each image, the means of its best finished reports, in falling order.
    finished = torch.full(numbers.shape, -torch.inf, device=states.device)
    # The open beams' sums. They all begin alike, so only one of them counts at first.
    sums = finished.clone().index_fill_(1, numbers.new_zeros(1), 0)
    images = numbers[:, 0] // beams
    for length in range(1, longest + 1):
        own = numbers[images]
        logits = cache.logits(tokens[cache.rows, length - 1])[cache.rows.argsort()]
        scores = ban_repeats(logits.log_softmax(-1), tokens[own.flatten(), :length], decoding)
        # Twice as many as the beams, so that enough stay open whichever of them end.
        top, places = (scores + sums.view(-1, 1)).view(len(images), -1).topk(2 * beams)
        parents, chosen = own.gather(1, places // scores.shape[1]), places % scores.shape[1]
        ends = (chosen == end) | (length == longest)

        means = (top / length).masked_fill(~ends, -torch.inf)[:, :beams]
        mean, place = means.max(1, keepdim=True)
        report = tokens[parents.gather(1, place)[:, 0]]
        report[:, length] = chosen.gather(1, place)[:, 0]
        better = mean[:, 0] > finished[images, 0]
        best[images] = torch.where(better[:, None], report, best[images])
        best_lengths[images] = torch.where(better, length, best_lengths[images])
        finished[images] = torch.cat([finished[images], means], 1).topk(beams).values

        sums, place = top.masked_fill(ends, -torch.inf).topk(beams)
        sources = parents.gather(1, place).flatten()
        tokens[own.flatten()] = tokens[sources]
        tokens[own.flatten(), length] = chosen.gather(1, place).flatten()
        # A search goes on while its best open beam beats the worst of its finished reports.
        hopeful = sums[:, 0] / length > finished[images, -1]
        if not (going_on := int(hopeful.sum())):
            break
        cache.branch(own.flatten(), sources)
        if going_on < len(images):
            images, sums = images[hopeful], sums[hopeful]
            cache.keep(torch.isin(cache.rows // beams, images))
    reports = [ids[:n] for ids, n in zip(best[:, 1:].tolist(), best_lengths.tolist(), strict=True)]
    return reports, finished[:, 0].tolist()
