"""From scores to probabilities, and from probabilities to what the best guess names.

The labelled studies may have been picked because they look abnormal. So they are weighted to
resemble the pool when the probabilities are fitted, and rates and thresholds are worked out on a
sample of the whole pool.
"""

import numpy as np

# What is believed of the log-odds per standard deviation of a score before any label is seen.
_SLOPE_MEAN, _SLOPE_SPREAD, _LEAST_SLOPE = 0.8, 0.6, 0.05
# Left free, the best F-score of a weak predictor names a finding in half of all studies.
# So it is named at most this many times as often as it occurs, by the number of labels.
_MOST_EXCESS = {100: 2.0, 300: 1.5}
_STRATA = 6
_Z_95 = 1.645  # one-sided


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def stratum_weights(labelled: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Weights, of mean 1, under which the labelled studies' values are spread as the pool's are."""
    edges = np.quantile(np.r_[labelled, pool], np.arange(1, _STRATA) / _STRATA)
    strata = [np.searchsorted(edges, values) for values in (labelled, pool)]
    own, wanted = (np.bincount(stratum, minlength=_STRATA) + 1 for stratum in strata)
    weights = (wanted / own)[strata[0]]
    return np.asarray(weights / weights.mean())


def class_weights(abnormal: np.ndarray, share: float) -> np.ndarray:
    """Weights, of mean 1, under which this share of the labelled studies is abnormal."""
    counts = np.bincount(abnormal, minlength=2).clip(1)
    weights = (np.array([1 - share, share]) / counts)[abnormal.astype(int)]
    return np.asarray(weights / weights.mean())


def fit_logistic(
    scores: np.ndarray, present: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Platt scaling of (N, findings) held-out scores: a slope and an intercept for each finding."""
    count = len(scores)
    # Half a study more of each kind keeps a finding that was never seen from probability 0.
    targets = (present + 0.5 / count) / (1 + 1 / count)
    rate, precision = targets.mean(0), _SLOPE_SPREAD**-2
    slope, intercept = np.zeros_like(rate), np.log(rate / (1 - rate))
    for _ in range(50):  # Newton's method, with steps that are kept short
        fitted = sigmoid(scores * slope + intercept)
        error = weights[:, None] * (fitted - targets)
        weight = weights[:, None] * fitted * (1 - fitted) + 1e-9
        along_slope = (error * scores).sum(0) + precision * (slope - _SLOPE_MEAN)
        cross, total = (weight * scores).sum(0), weight.sum(0)
        curvature = (weight * scores**2).sum(0) + precision - cross**2 / total
        step = np.clip((along_slope - cross * error.sum(0) / total) / curvature, -0.5, 0.5)
        step = np.minimum(step, slope - _LEAST_SLOPE)
        slope -= step
        shift = np.clip((error.sum(0) - cross * step) / total, -1, 1)
        intercept -= shift
        if max(abs(step).max(), abs(shift).max()) < 1e-12:
            break
    return slope, intercept


def thresholds(probabilities: np.ndarray, beta: float, labelled: int) -> np.ndarray:
    """For each finding, the probability from which naming it gives the best expected F-beta.

    `probabilities` is (N, findings), for a sample of the studies that will be drafted.
    """
    ranked = -np.sort(-probabilities, axis=0)
    named, expected = np.arange(1, len(ranked) + 1)[:, None], ranked.sum(0)
    score = ranked.cumsum(0) / (beta**2 * expected + named)
    excess = np.interp(labelled, list(_MOST_EXCESS), list(_MOST_EXCESS.values()))
    allowed = named <= np.maximum(excess * beta * expected, 1)
    best = np.where(allowed, score, -1).argmax(0)[None]
    last_named = np.take_along_axis(ranked, best, 0)[0]
    # The best threshold is the best score / (1 + β²). The limit on naming can only raise it.
    unlimited = score.max(0)
    limited = best[0] < score.argmax(0)
    return np.minimum(np.where(limited, last_named, unlimited), 1 / (1 + beta**2))


def safe_risk(risks: np.ndarray, missed: np.ndarray, limit: float) -> float:
    """Return the highest risk whose miss rate is at most `limit`, with 95% confidence.

    It is below 0 if there is none. The bound is Wilson's.
    """
    order = np.argsort(risks, kind="stable")
    count = np.arange(1, len(risks) + 1)
    share = missed[order].cumsum() / count
    margin = _Z_95 * np.sqrt(share * (1 - share) / count + _Z_95**2 / (4 * count**2))
    upper = (share + _Z_95**2 / (2 * count) + margin) / (1 + _Z_95**2 / count)
    safe = risks[order][upper <= limit + 1e-9]
    return float(safe.max(initial=-1.0))
