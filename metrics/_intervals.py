"""Bootstrap intervals over seeds and test images."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from benchmark._common import Array

_DRAWS = 4_000


def bootstrap_interval(
    values: ArrayLike, resampled: ArrayLike | None = None, level: float = 0.95
) -> tuple[float, float]:
    """An interval for the mean of one value per seed. NaN if nothing can vary.

    `resampled` is (seeds, resamples): each seed's value on the same resamples of the test images.
    For a paired comparison, pass the differences of both.
    """
    by_seed = np.asarray(values, dtype=np.float64)
    seeds, tail = len(by_seed), (1 - level) / 2
    if not seeds or (seeds == 1 and resampled is None):
        return math.nan, math.nan
    random = np.random.RandomState(0)
    draws: Array = np.full(_DRAWS, by_seed.mean())
    if seeds > 1:
        # A plain bootstrap of three values covers about 75%, so widen it to Student's t.
        widen = math.sqrt(seeds / (seeds - 1)) * stdtrit(seeds - 1, tail) / ndtri(tail)
        draws += widen * random.choice(by_seed - by_seed.mean(), (_DRAWS, seeds)).mean(axis=1)
    if resampled is not None:
        means = np.asarray(resampled, dtype=np.float64).mean(axis=0)
        means = means[~np.isnan(means)]
        if means.size:
            # Centred, because resampling inflates calibration errors.
            draws += np.resize(means - means.mean(), _DRAWS)
    low, high = np.quantile(draws, [tail, 1 - tail])
    return float(low), float(high)
