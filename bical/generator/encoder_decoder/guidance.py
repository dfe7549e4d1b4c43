"""Findings guidance: the decoder is told which findings to write.

In training it is told each report's own findings, so it learns to follow them. Afterwards it is
told the predicted ones, so a rare finding gets written although the commonest report is likelier.

The predictor is a ridge regression. Its penalty and thresholds are set on leave-one-out scores.
"""

from typing import Any

import numpy as np
import torch

from bical.generator.ridge import ridge

MOST_STUDIES = 5000
"""Fitting takes time with the cube of the number of studies, so a larger set is sampled."""

_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_USUAL_SHARE = 0.95
# Reports with a finding that is rarer than this share are trained on more often.
_BALANCE = 0.2
# A finding is predicted for 1 to this many times as many studies as have it.
_EXCESS = 1.5


def sampling_weights(present: np.ndarray) -> np.ndarray:
    """Weigh each report by √(`_BALANCE` / the share with its rarest finding), or by 1."""
    shares = np.maximum(present.mean(0), 1 / len(present))
    weights: np.ndarray = (present * np.sqrt(_BALANCE / shares)).max(axis=1, initial=1)
    return weights


def fit_predictor(guide: Any, features: torch.Tensor, present: torch.Tensor) -> None:
    flat = features.flatten(1).float()
    guide.mean.copy_(flat.mean(0))
    spread = flat.std(0, correction=0)
    guide.scale.copy_(torch.where(spread > 1e-4, spread, 1.0))
    points, present = guide.unit(features).double().cpu(), present.cpu()
    targets = (present.double() - present.double().mean(0)).numpy()
    products = (points @ points.T).numpy()
    fits = [ridge(products, targets, penalty, centred=True) for penalty in _PENALTIES]
    variance = targets.var(0).clip(min=1e-9)
    duals, held_out = min(fits, key=lambda fit: (np.square(fit[1] - targets) / variance).mean())
    # Scores are in units of each finding's spread, so that their margins can be ranked together.
    units = held_out.std(0).clip(min=1e-9)
    guide.weight.copy_(points.T @ torch.from_numpy(duals / units))
    guide.threshold.copy_(_thresholds(torch.from_numpy(held_out / units), present))
    # The decoder garbles a longer list of findings than the reports have taught it.
    usual = present.sum(1).float().quantile(_USUAL_SHARE, interpolation="higher")
    guide.most_together.copy_(usual.clamp(min=1))


def _thresholds(scores: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """Find each finding's cut with the best F1. Without `_EXCESS`, a weak one would name all."""
    ranked, order = scores.sort(dim=0, descending=True, stable=True)
    hits, wanted = present.gather(0, order).cumsum(0), present.sum(0)
    named = torch.arange(1, len(scores) + 1)[:, None]
    allowed = (named >= wanted) & (named <= wanted * _EXCESS)
    best = (hits / (named + wanted)).where(allowed, -1).argmax(0, keepdim=True)
    below = torch.cat([ranked[1:], ranked[-1:] - 1])
    return ((ranked + below) / 2).gather(0, best)[0].where(wanted > 0, torch.inf)
