"""Intervals and paired tests that count both sources of chance: the seeds and the test images.

A mean over n seeds, scored on one test split, has two independent errors. The seeds' has variance
s²/n. The test images' has the variance v of R bootstrap resamples, which all rows share. The margin
at error rate p is Banerjee's (1961), which holds its level whatever the ratio of the two:

    margin(p)² = t(n − 1, p)² · s²/n + t(R − 1, p)² · v

A difference between two rows is treated the same way, seed by seed and resample by resample.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property

import numpy as np
from scipy.special import stdtrit
from scipy.stats import false_discovery_control

from benchmark._common import Array

ERROR_RATE = 0.05
# The p-values that a test can give: 1 down to 10⁻⁶ in steps of 5%, `ERROR_RATE` among them.
_STEPS_TO_ERROR_RATE = 62
_P_VALUES = np.minimum(ERROR_RATE * 1.05 ** np.arange(_STEPS_TO_ERROR_RATE, -222, -1.0), 1.0)
# Seeds that differ by less than this differ by rounding only.
_ROUNDING = 1e-6


class Verdict(StrEnum):
    DIFFERENT = "different"
    TIED = "not significant"
    UNTESTED = "not tested"


@cache
def _critical_values(draws: int) -> Array:
    """Student's two-sided t for each of `_P_VALUES`. A single draw has no variance to scale."""
    if draws < 2:
        return np.zeros_like(_P_VALUES)
    return np.asarray(-stdtrit(draws - 1, _P_VALUES / 2))


@dataclass(frozen=True, eq=False)
class Sample:
    """One metric of one row at one budget."""

    values: dict[int, float]
    """By seed."""
    test_noise: Array | None = None
    """(resamples,) how far the mean over seeds moves on each resample of the test images."""

    @cached_property
    def mean(self) -> float:
        return math.fsum(self.values.values()) / len(self.values) if self.values else math.nan

    @cached_property
    def seed_error(self) -> float:
        seeds = len(self.values)
        squares = sum((value - self.mean) ** 2 for value in self.values.values())
        return math.sqrt(squares / (seeds * (seeds - 1))) if seeds > 1 else 0.0

    @cached_property
    def margin(self) -> float:
        """Half of the mean's 95% interval. NaN if nothing is known to vary."""
        from_seeds = _critical_values(len(self.values))[_STEPS_TO_ERROR_RATE] * self.seed_error
        from_images = 0.0
        if self.test_noise is not None:
            critical = _critical_values(len(self.test_noise))[_STEPS_TO_ERROR_RATE]
            from_images = critical * self.test_noise.std(ddof=1)
        margin = math.hypot(from_seeds, from_images)
        return margin if margin > _ROUNDING else math.nan


def pooled_noise(resampled: Sequence[Sequence[float | None]]) -> Array | None:
    """From each seed's values on the resamples, which are None where the metric is undefined."""
    means = np.array(resampled, dtype=float).mean(axis=0) if len(resampled) else np.empty(0)
    defined = ~np.isnan(means)
    if defined.sum() < 2:
        return None
    # Scaled so that the undefined resamples, which count as 0, do not shrink the variance.
    return np.asarray(np.where(defined, means - means[defined].mean(), 0) / defined.mean() ** 0.5)


@dataclass(frozen=True)
class Difference:
    mean: float
    """The first row less the second, over the seeds that both have."""
    margin: float
    """Half of its 95% interval, before any correction."""
    seeds: int
    p_value: float
    adjusted_p_value: float
    verdict: Verdict


@dataclass(frozen=True, eq=False)
class Differences:
    """Every pair of some rows. Each field is (rows, rows), and as in `Difference`."""

    mean: Array
    margin: Array
    seeds: Array
    p_value: Array
    adjusted_p_value: Array
    is_tested: Array

    def between(self, first: int, second: int) -> Difference:
        pair = first, second
        adjusted = float(self.adjusted_p_value[pair])
        verdict = Verdict.DIFFERENT if adjusted <= ERROR_RATE else Verdict.TIED
        return Difference(
            mean=float(self.mean[pair]),
            margin=float(self.margin[pair]),
            seeds=int(self.seeds[pair]),
            p_value=float(self.p_value[pair]),
            adjusted_p_value=adjusted,
            verdict=verdict if self.is_tested[pair] else Verdict.UNTESTED,
        )


def _over_seeds(samples: Sequence[Sample]) -> tuple[Array, Array, Array]:
    """For each pair: the seeds in common, their mean difference, and that mean's variance."""
    every_seed = sorted({seed for sample in samples for seed in sample.values})
    values = np.array([[s.values.get(seed, np.nan) for seed in every_seed] for s in samples])
    differences = values[:, None] - values[None, :]
    seeds = (~np.isnan(differences)).sum(axis=-1)
    mean = np.nansum(differences, axis=-1) / np.where(seeds, seeds, np.nan)
    squares = np.nansum((differences - mean[..., None]) ** 2, axis=-1)
    return seeds, mean, squares / np.maximum(seeds * (seeds - 1), 1)


def _over_images(samples: Sequence[Sample]) -> tuple[int, Array, Array]:
    """The number of resamples; and for each pair, whether it has any, and their variance."""
    lengths = np.array([0 if s.test_noise is None else len(s.test_noise) for s in samples])
    resamples = int(lengths.max())
    noise = np.zeros((len(samples), resamples))
    for row, sample in enumerate(samples):
        if sample.test_noise is not None:
            noise[row] = np.resize(sample.test_noise, resamples)
    covariance = noise @ noise.T / max(resamples - 1, 1)
    own = np.diag(covariance)
    variance = np.maximum(own[:, None] + own[None, :] - 2 * covariance, 0)
    return resamples, np.add.outer(lengths, lengths) > 0, variance


def _corrected(p_values: Array, family: Array) -> Array:
    """Benjamini and Hochberg's adjusted p-values within `family`, and 0 outside it."""
    pairs = np.triu(family, k=1)
    adjusted = np.zeros_like(p_values)
    if pairs.any():
        adjusted[pairs] = false_discovery_control(p_values[pairs])
    return np.asarray(adjusted + adjusted.T)


def paired_differences(
    samples: Sequence[Sample], ranked: Sequence[bool], grain: float = 0.0
) -> Differences:
    """Test every pair, corrected among the pairs of `ranked` rows, and apart among the others.

    Apart, because easy wins over a control would loosen the correction for the rows that compete.
    `grain` is a continuity correction, for a metric that counts images: what one image is worth.
    """
    seeds, mean, seed_variance = _over_seeds(samples)
    resamples, has_resamples, image_variance = _over_images(samples)
    for_seeds = np.stack([_critical_values(count) for count in range(seeds.max() + 1)])
    for_images = _critical_values(resamples)

    def margin(step: Array | int) -> Array:
        """At the error rate `_P_VALUES[step]`."""
        from_seeds = for_seeds[seeds, step] ** 2 * seed_variance
        return np.asarray(grain + np.sqrt(from_seeds + for_images[step] ** 2 * image_variance))

    # A p-value is the least error rate whose margin the difference still exceeds: bisect for it.
    exceeded = np.zeros_like(seeds)
    too_far = np.full_like(seeds, len(_P_VALUES))
    while (too_far - exceeded > 1).any():
        middle = (exceeded + too_far) // 2
        exceeds = np.abs(mean) > margin(middle) + _ROUNDING
        exceeded, too_far = np.where(exceeds, middle, exceeded), np.where(exceeds, too_far, middle)
    p_values = _P_VALUES[exceeded]

    is_measured = (has_resamples | (seed_variance > _ROUNDING**2)) & (seeds > 0)
    is_complete = is_measured & (seeds > 1)
    # What one seed leaves unknown can only widen a margin, so one seed can still show a tie.
    is_tied = (is_measured & (p_values > ERROR_RATE)) | (np.abs(mean) <= _ROUNDING)
    competes = np.logical_and.outer(ranked, ranked)
    adjusted = _corrected(p_values, is_complete & competes)
    adjusted += _corrected(p_values, is_complete & ~competes)
    is_tested = is_complete | is_tied
    return Differences(
        mean=mean,
        margin=np.where(is_measured, margin(_STEPS_TO_ERROR_RATE), np.nan),
        seeds=seeds,
        p_value=np.where(is_tested, p_values, np.nan),
        adjusted_p_value=np.where(is_tested, np.maximum(adjusted, p_values), np.nan),
        is_tested=is_tested,
    )
