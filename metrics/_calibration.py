"""Calibration errors and proper scores of the positive class's probability."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array
from ._columns import ByActivation

BINS = 20
_LOG_LOSS_FLOOR = 1e-7


def cumulative_gaps(positive: Array, probabilities: Array) -> tuple[Array, Array]:
    """k and C_k = Σ_{j≤k} (outcome_j − probability_j) / n, at the end of each group of ties."""
    ordered = np.sort(probabilities).astype(np.float64, copy=False)
    # A positive counts at the start of its group; only the groups' ends are read.
    places = ordered.searchsorted(np.sort(probabilities.compress(positive)))
    gaps = np.cumsum(np.bincount(places, minlength=len(ordered)) - ordered) / len(ordered)
    ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
    return ends + 1, gaps[ends]


def _range(positive: Array, probabilities: Array) -> float:
    _, gaps = cumulative_gaps(positive, probabilities)
    return float(gaps.max(initial=0) - gaps.min(initial=0))


def _largest(positive: Array, probabilities: Array) -> float:
    return float(np.abs(cumulative_gaps(positive, probabilities)[1]).max())


def ecce_r(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The range of the cumulative calibration error C_k, with C_0 = 0 included.

    `truth` (0/1) and `prediction` (probabilities) are (images,) or (images, activations).
    """
    return ECCE_R.mean(truth, prediction)


def ecce_mad(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The largest absolute cumulative calibration error.

    `truth` (0/1) and `prediction` (probabilities) are (images,) or (images, activations).
    """
    return ECCE_MAD.mean(truth, prediction)


def bin_edges(bins: int) -> Array:
    """The inner edges. Bins are closed on the right, and the first holds 0."""
    if bins < 1:
        raise ValueError(f"bins must be at least 1, not {bins}")
    return np.arange(1, bins) / bins


def bin_totals(positive: Array, probabilities: Array, bins: int) -> tuple[Array, Array, Array]:
    """For each bin that is not empty: its rows, its positives and its sum of probabilities."""
    ordered = np.sort(probabilities).astype(np.float64, copy=False)
    edges = np.concatenate([[-1.0], bin_edges(bins), [1.0]])
    bounds = ordered.searchsorted(edges, "right")
    hits = np.diff(np.sort(probabilities.compress(positive)).searchsorted(edges, "right"))
    filled = np.diff(bounds) > 0
    return np.diff(bounds)[filled], hits[filled], np.add.reduceat(ordered, bounds[:-1][filled])


def _binned(positive: Array, probabilities: Array, bins: int, power: int) -> float:
    rows, hits, expected = bin_totals(positive, probabilities, bins)
    return float((rows * np.abs((hits - expected) / rows) ** power).sum() / len(positive))


def binned_error(power: int, bins: int = BINS) -> ByActivation:
    return ByActivation(partial(_binned, bins=bins, power=power), "probabilities")


def ece1(truth: ArrayLike, prediction: ArrayLike, bins: int = BINS) -> float:
    """Σ_b (n_b / n) |mean outcome − mean probability| over `bins` (20) bins of equal width.

    `truth` (0/1) and `prediction` (probabilities) are (images,) or (images, activations).
    """
    return binned_error(1, bins).mean(truth, prediction)


def ece2(truth: ArrayLike, prediction: ArrayLike, bins: int = BINS) -> float:
    """As `ece1` over `bins` (20) bins, with the gap squared and no square root.

    `truth` (0/1) and `prediction` (probabilities) are (images,) or (images, activations).
    """
    return binned_error(2, bins).mean(truth, prediction)


def _brier(positive: Array, probabilities: Array) -> float:
    return float(np.square(positive - probabilities.astype(np.float64)).mean())


def brier_score(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The mean of (outcome − probability)².

    `truth` (0/1) and `prediction` (probabilities) are (images,) or (images, activations).
    """
    return BRIER.mean(truth, prediction)


def _log_loss(positive: Array, probabilities: Array) -> float:
    of_outcome = np.abs(~positive - probabilities.astype(np.float64))
    return float(-np.log(np.maximum(of_outcome, _LOG_LOSS_FLOOR)).mean())


def log_loss(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The mean of −ln(probability of the outcome), with that probability at least 1e-7.

    `truth` (0/1) and `prediction` (probabilities) are (images,) or (images, activations).
    """
    return LOG_LOSS.mean(truth, prediction)


ECCE_R = ByActivation(_range, "probabilities")
ECCE_MAD = ByActivation(_largest, "probabilities")
BRIER = ByActivation(_brier, "probabilities")
LOG_LOSS = ByActivation(_log_loss, "probabilities")
