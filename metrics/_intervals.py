"""Bootstrap intervals over seeds and test images."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from ._arrays import Array

_DRAWS = 4_000
# A bias under a quarter of the standard error is left alone (Efron and Tibshirani, 1993).
_NEGLIGIBLE_BIAS = 0.25


def _unbiased(resampled: Array, value: float) -> Array:
    """Resampling inflates calibration errors, so their resamples are moved back to the value.

    An exact 0 stays: it is a resample on which two methods agree, and that has no bias.
    """
    bias = resampled.mean() - value
    if abs(bias) <= _NEGLIGIBLE_BIAS * resampled.std():
        return resampled
    return np.where(resampled == 0, 0, resampled - bias)


def bootstrap_interval(
    values: ArrayLike, resampled: ArrayLike | None = None, level: float = 0.95
) -> tuple[float, float]:
    """An interval at `level` (0.95) for the mean of (seeds,) `values`. NaN if nothing can vary.

    `resampled` is (seeds, resamples): each seed's value on the same resamples of the test images.
    For a paired comparison, pass the differences of both.

    >>> low, high = bootstrap_interval([0.80, 0.82, 0.84])
    >>> low < 0.80 and 0.84 < high
    True
    """
    by_seed = np.asarray(values, dtype=np.float64)
    seeds = len(by_seed)
    tail = (1 - level) / 2
    if not seeds or (seeds == 1 and resampled is None):
        return math.nan, math.nan
    draws: Array = np.full(_DRAWS, by_seed.mean())
    if resampled is not None:
        means = np.asarray(resampled, dtype=np.float64).mean(axis=0)
        means = means[~np.isnan(means)]
        if means.size:
            draws = np.resize(_unbiased(means, by_seed.mean()), _DRAWS)
    if np.ptp(by_seed) > 0:
        # A plain bootstrap of three values covers about 75%, so widen it to Student's t.
        widen = math.sqrt(seeds / (seeds - 1)) * stdtrit(seeds - 1, tail) / ndtri(tail)
        deviations = np.random.RandomState(0).choice(by_seed - by_seed.mean(), (_DRAWS, seeds))
        draws += widen * deviations.mean(axis=1)
    low, high = np.quantile(draws, [tail, 1 - tail])
    return float(low), float(high)
