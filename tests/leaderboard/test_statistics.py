"""Error rates by simulation, and the cases in which a test must say that it cannot tell."""

import math

import numpy as np
import pytest
from scipy.stats import false_discovery_control, t, ttest_rel

from benchmark.leaderboard._boards.statistics import (
    ERROR_RATE,
    Sample,
    Verdict,
    _benjamini_hochberg,
    paired_differences,
    pooled_noise,
)
from benchmark.leaderboard._boards.wording import spread
from benchmark.leaderboard._tables.labels_needed import first_crossing
from benchmark.leaderboard._tables.ranking import mean_ranks
from benchmark.metrics import resample_weights

IMAGES, TRIALS = 120, 500
WEIGHTS = resample_weights(np.arange(IMAGES)) / IMAGES


def accuracy_samples(random, methods, seeds, by_seed, by_image, lead=0.0):
    """Methods that are equal on the population of images, but for the first one's `lead`.

    An image is right if its ease, the method's own liking for it and the seed's luck add up.
    """
    ease = 0.7 + random.normal(size=IMAGES)
    liking = by_image * random.normal(size=(methods, 1, IMAGES))
    luck = by_seed * random.normal(size=(methods, seeds, 1))
    luck[0] += lead
    right = (ease + liking + luck > 0).astype(float)
    return [Sample(dict(enumerate(each.mean(1))), pooled_noise(each @ WEIGHTS)) for each in right]


def share_found(methods, seeds, by_seed, by_image, lead=0.0):
    """How often the first method is called different from the best of the others, and any is."""
    random, found = np.random.default_rng(0), []
    for _ in range(TRIALS):
        samples = accuracy_samples(random, methods, seeds, by_seed, by_image, lead)
        ranking = np.argsort([-sample.mean for sample in samples]).tolist()
        different = paired_differences(samples, ranking, 1 / IMAGES).verdict == Verdict.DIFFERENT
        rival = next(place for place in ranking if place)
        found.append(
            [different[0, rival] and bool(lead or ranking[0]), different[ranking[0]].any()]
        )
    return np.mean(found, axis=0)


@pytest.mark.parametrize(("methods", "seeds"), [(2, 2), (2, 3), (10, 3), (10, 5)])
@pytest.mark.parametrize(
    ("by_seed", "by_image"), [(0.3, 0), (0, 0.7), (0.15, 0.7)], ids=["seeds", "images", "both"]
)
def test_an_equal_method_is_rarely_marked_as_behind_the_best(methods, seeds, by_seed, by_image):
    one, any_of_them = share_found(methods, seeds, by_seed, by_image)
    print(f"{methods} methods, {seeds} seeds: a given one in {one:.1%}, any in {any_of_them:.1%}")
    assert one <= ERROR_RATE
    assert any_of_them <= (0.08 if methods == 2 else 0.13)


def test_a_real_difference_is_found():
    shares = [share_found(2, seeds, 0.15, 0.7, lead=0.8)[0] for seeds in (3, 5)]
    print(f"found in {shares}")
    assert shares[0] > 0.8
    assert shares[1] > 0.9


def test_both_errors_get_satterthwaites_degrees_of_freedom():
    noise = np.random.default_rng(0).normal(scale=0.01, size=200)
    sample = Sample({0: 0.80, 1: 0.82, 2: 0.84}, noise)
    of_seeds, of_images = 0.02**2 / 3, noise.var(ddof=1)
    freedom = (of_seeds + of_images) ** 2 / (of_seeds**2 / 2 + of_images**2 / 199)
    assert sample.margin == pytest.approx(t.ppf(0.975, freedom) * (of_seeds + of_images) ** 0.5)


def test_over_seeds_alone_it_is_the_paired_t_test():
    first, second = np.random.default_rng(0).normal([[1], [0]], size=(2, 6))
    found = paired_differences([Sample(dict(enumerate(v))) for v in (first, second)], [0, 1])
    expected = ttest_rel(first, second)
    assert found.p_value[0, 1] == pytest.approx(expected.pvalue)
    assert found.mean[0, 1] + found.margin[0, 1] == pytest.approx(
        expected.confidence_interval().high
    )


def verdict(first, second):
    return paired_differences([first, second], [0, 1]).between(0, 1).verdict


def test_pairing_finds_a_small_steady_difference():
    shared, own = np.random.RandomState(0).randn(2, 200) * 0.02
    base = Sample({0: 0.7, 1: 0.8, 2: 0.9}, shared)
    assert verdict(Sample({0: 0.71, 1: 0.811, 2: 0.909}, shared), base) == Verdict.DIFFERENT
    assert verdict(Sample({0: 0.71, 1: 0.811, 2: 0.909}, own), base) == Verdict.TIED
    assert verdict(Sample({0: 0.72, 1: 0.79, 2: 0.91}, shared), base) == Verdict.TIED


def test_too_few_seeds_or_a_wide_interval_make_no_tie():
    assert verdict(Sample({0: 0.5, 1: 0.52}), Sample({0: 0.51, 1: 0.5})) == Verdict.TOO_FEW
    wide = Sample({0: 0.2, 1: 0.85, 2: 0.7})
    assert verdict(wide, Sample({0: 0.8, 1: 0.8, 2: 0.8})) == Verdict.TOO_FEW
    assert verdict(Sample({0: 0.2}), Sample({0: 0.9})) == Verdict.TOO_FEW
    assert verdict(Sample({0: 0.2, 1: 0.3}), Sample({2: 0.9, 3: 0.8})) == Verdict.TOO_FEW


def test_no_interval_reads_as_zero():
    assert spread(0.5, Sample({0: 0.5, 1: 0.5, 2: 0.5}).margin) == ""
    assert spread(0.5, Sample({0: 0.5, 1: 0.50001, 2: 0.5}).margin) == "± 0.001"


def test_mean_ranks_are_sure_only_where_the_datasets_agree():
    def samples(*means):
        return [Sample({0: mean - 1e-4, 1: mean, 2: mean + 1e-4}) for mean in means]

    ranks = mean_ranks([samples(0.9, 0.6, 0.5), samples(0.9, 0.5, 0.6)], higher_is_better=True)
    assert ranks.by_dataset.tolist() == [[1, 2, 3], [1, 3, 2]]
    assert (ranks.low.tolist(), ranks.high.tolist()) == ([1, 2, 2], [1, 3, 3])
    assert ranks.share_first[0] > 0.99
    assert mean_ranks([samples(0.1, 0.2)] * 2, higher_is_better=False).share_first[0] > 0.99


@pytest.mark.parametrize(("target", "needed"), [(0.4, 10), (0.6, 15), (0.75, 35), (0.9, math.inf)])
def test_first_crossing(target, needed):
    heights = np.array([0.5, 0.7, 0.6, 0.8])
    assert first_crossing(np.array([10, 20, 20, 40]), heights, target) == pytest.approx(needed)


def test_benjamini_and_hochbergs_correction_is_scipys():
    p_values = np.random.RandomState(0).rand(50).round(2) ** 3
    assert _benjamini_hochberg(p_values) == pytest.approx(false_discovery_control(p_values))
