"""Intervals and paired tests that count both sources of chance: the seeds and the test images.

A mean over n seeds, scored on one test split, has two independent errors. The seeds' has variance
a = s²/n. The test images' has the variance b of R bootstrap resamples, which all rows share. Their
sum is taken for Student's t, with Welch and Satterthwaite's degrees of freedom:

    (a + b)² / (a² / (n − 1) + b² / (R − 1))

A difference between two rows is treated the same way, seed by seed and resample by resample.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from benchmark._common import Array

ERROR_RATE = 0.05
LEAST_SEEDS_FOR_A_TIE = 3
WIDEST_TIE = 0.1
"""A tie's interval rules out any difference larger than this."""
_DOUBT_OF_TWO_SEEDS = 16
"""One time in five, two seeds underrate their variance by more than this factor."""
# Seeds that differ by less than this differ by rounding only.
_ROUNDING = 1e-6


class Verdict(StrEnum):
    DIFFERENT = "different"
    TIED = "not significant"
    TOO_FEW = "too few to tell"


def _error_and_freedom(
    seed_variance: ArrayLike, seeds: ArrayLike, image_variance: ArrayLike, resamples: int
) -> tuple[Array, Array]:
    """A mean's standard error and degrees of freedom. Both are NaN if nothing is known to vary."""
    variance = np.add(seed_variance, image_variance)
    variance = np.where(variance > _ROUNDING**2, variance, np.nan)
    of_seeds = (seed_variance / variance) ** 2 / np.maximum(np.subtract(seeds, 1), 1)
    of_images = (image_variance / variance) ** 2 / max(resamples - 1, 1)
    return np.sqrt(variance), 1 / (of_seeds + of_images)


def _margin(error: Array, freedom: Array) -> Array:
    return np.asarray(error * stdtrit(freedom, 1 - ERROR_RATE / 2))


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
        if not self.values:
            return math.nan
        noise = np.zeros(2) if self.test_noise is None else self.test_noise
        deviations = noise - noise.sum() / len(noise)
        image_variance = deviations @ deviations / (len(noise) - 1)
        parts = self.seed_error**2, len(self.values), image_variance, len(noise)
        return float(_margin(*_error_and_freedom(*parts)))


def pooled_noise(resampled: Sequence[Sequence[float | None]]) -> Array | None:
    """From each seed's values on the resamples, which are NaN where the metric is undefined."""
    if not len(resampled):
        return None
    means = np.array(resampled, dtype=float).sum(axis=0) / len(resampled)
    defined = ~np.isnan(means)
    if (count := np.count_nonzero(defined)) < 2:
        return None
    # Scaled so that the undefined resamples, which count as 0, do not shrink the variance.
    return np.where(defined, means - means[defined].sum() / count, 0) * math.sqrt(
        len(means) / count
    )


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

    def __neg__(self) -> "Difference":
        return replace(self, mean=-self.mean)


@dataclass(frozen=True, eq=False)
class Differences:
    """Each field is (rows, the rows that they are set against), and as in `Difference`."""

    mean: Array
    margin: Array
    seeds: Array
    p_value: Array
    adjusted_p_value: Array
    verdict: Array

    def between(self, first: int, second: int) -> Difference:
        pair = first, second
        return Difference(
            mean=float(self.mean[pair]),
            margin=float(self.margin[pair]),
            seeds=int(self.seeds[pair]),
            p_value=float(self.p_value[pair]),
            adjusted_p_value=float(self.adjusted_p_value[pair]),
            verdict=Verdict(self.verdict[pair]),
        )


def _over_seeds(samples: Sequence[Sample], against: Array) -> tuple[Array, Array, Array]:
    """For each pair: the seeds in common, their mean difference, and that mean's variance."""
    every_seed = sorted({seed for sample in samples for seed in sample.values})
    values = np.array([[s.values.get(seed, np.nan) for seed in every_seed] for s in samples])
    differences = values[:, None] - values[None, against]
    seeds = (~np.isnan(differences)).sum(axis=-1)
    mean = np.nansum(differences, axis=-1) / np.where(seeds, seeds, np.nan)
    squares = np.nansum((differences - mean[..., None]) ** 2, axis=-1)
    return seeds, mean, squares / np.maximum(seeds * (seeds - 1), 1)


def _over_images(samples: Sequence[Sample], against: Array) -> tuple[Array, int]:
    """For each pair, the variance of its difference over the resamples; and their number."""
    resamples = max(0 if s.test_noise is None else len(s.test_noise) for s in samples)
    noise = np.zeros((len(samples), resamples))
    for row, sample in enumerate(samples):
        if (own := sample.test_noise) is not None:
            noise[row] = own if len(own) == resamples else np.resize(own, resamples)
    squares = np.square(noise).sum(axis=1)
    variance = squares[:, None] + squares[against] - 2 * noise @ noise[against].T
    return np.maximum(variance, 0) / max(resamples - 1, 1), resamples


def _not_by_luck(seed_variance: Array, seeds: Array, competes: Array) -> Array:
    """The seeds' variance for the degrees of freedom, which is at least the ranked pairs' median.

    Among many pairs, some have seeds that agree by chance. Those would get the test images' many
    degrees of freedom, and be found different far too often.
    """
    varies = seed_variance > _ROUNDING**2
    usual = np.median(seed_variance[competes & varies]) if (competes & varies).any() else 0
    at_least = np.maximum(seed_variance, usual) * np.where(seeds == 2, _DOUBT_OF_TWO_SEEDS, 1)
    return np.where(varies, at_least, 0)


def _holm(p_values: Array) -> Array:
    """The k-th smallest of m counts m − k + 1 times, and none counts less than a smaller one."""
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(adjusted, 1))


def _benjamini_hochberg(p_values: Array) -> Array:
    """The k-th smallest of m counts m / k times, and none counts more than a larger one."""
    order = np.argsort(-p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.minimum.accumulate(
        p_values[order] * len(order) / np.arange(len(order), 0, -1)
    )
    return adjusted


def _adjusted(p_values: Array, against: Array, competes: Array, has_best: Array) -> Array:
    """By Holm among the best's pairs with the other ranked rows, which decide a table's marks.

    The other ranked pairs are corrected by Benjamini and Hochberg, and apart from them the rest,
    because easy wins over a control would loosen the correction for the rows that compete.
    """
    rows = np.arange(len(p_values))[:, None]
    # A pair that is there both ways round counts once.
    counts = ((rows < against) | ~np.isin(rows, against)) & ~np.isnan(p_values)
    adjusted = np.full_like(p_values, np.nan)
    for family, correct in (
        (competes & has_best, _holm),
        (competes & ~has_best, _benjamini_hochberg),
        (~competes, _benjamini_hochberg),
    ):
        adjusted[family & counts] = correct(p_values[family & counts])
    adjusted[against] = np.fmax(adjusted[against], adjusted[against].T)
    return adjusted


def paired_differences(
    samples: Sequence[Sample], ranking: Sequence[int], grain: float = 0.0, only: int | None = None
) -> Differences:
    """Test every pair, or each sample against the one at the place `only`.

    `ranking` has the places of the samples that compete, the best first. `grain` is a continuity
    correction, for a metric that counts images: what one image is worth.
    """
    places = np.arange(len(samples))
    against = places if only is None else places[[only]]
    is_ranked, is_best = np.isin(places, ranking), np.isin(places, ranking[:1])
    competes = np.logical_and.outer(is_ranked, is_ranked[against])
    seeds, mean, seed_variance = _over_seeds(samples, against)
    of_images = _over_images(samples, against)
    error, _ = _error_and_freedom(seed_variance, seeds, *of_images)
    _, freedom = _error_and_freedom(_not_by_luck(seed_variance, seeds, competes), seeds, *of_images)
    margin = np.where(seeds > 0, grain + _margin(error, freedom), np.nan)
    p_values = 2 * stdtr(freedom, -np.maximum(np.abs(mean) - grain, 0) / error)
    # One seed says nothing of what another would give.
    p_values = np.where(seeds > 1, p_values, np.nan)
    adjusted = _adjusted(
        p_values, against, competes, np.logical_or.outer(is_best, is_best[against])
    )

    is_narrow = (seeds >= LEAST_SEEDS_FOR_A_TIE) & (np.abs(mean) + margin <= WIDEST_TIE)
    is_same = (np.abs(mean) <= _ROUNDING) & np.isnan(error)
    verdict = np.select(
        [adjusted <= ERROR_RATE, is_narrow | is_same],
        [Verdict.DIFFERENT.value, Verdict.TIED.value],
        Verdict.TOO_FEW.value,
    )
    return Differences(mean, margin, seeds, p_values, adjusted, verdict)
