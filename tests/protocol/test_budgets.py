"""Budgets, the price of an image, fallible oracles, and what each acquisition rule asks for."""

from dataclasses import replace

import numpy as np
import pytest

from benchmark._checks.planted import SCHEMA, planted
from benchmark._plugins.registry import ACQUISITIONS
from benchmark._protocol import Protocol, run_protocol
from benchmark._protocol.oracle import with_real_confusions
from benchmark.methods import Inputs
from benchmark.methods._acquisition.badge import seed_clusters
from benchmark.methods._acquisition.epig import information_gain
from benchmark.methods._acquisition.herding import herd
from benchmark.methods._acquisition.pool import Pool
from benchmark.methods._acquisition.typiclust import most_typical
from benchmark.methods.prior import Prior
from benchmark.methods.vh_cbm import VhCbmRandom

PROBLEM = planted(VhCbmRandom.needs)


def fits(rule, method=VhCbmRandom, data=PROBLEM.data, **protocol):
    chooser = ACQUISITIONS.resolve(rule).load()()
    return list(run_protocol(method, chooser, data, PROBLEM.truth, Protocol(**protocol)))


@pytest.mark.parametrize("rule", ACQUISITIONS.built_in)
def test_every_rule_spends_each_budget_exactly_until_nothing_is_left(rule):
    steps = fits(rule, budgets=(10, 30, 115, "all"))
    assert [step.labels for step in steps] == [30, 90, 345, 360]
    assert (fits(rule, budgets=(10, 30))[1].data.annotations == steps[1].data.annotations).all()


def test_random_images_do_not_depend_on_the_steps_between():
    direct, stepped = fits("random", Prior, budgets=(50,)), fits("random", Prior, budgets=(10, 50))
    assert (direct[-1].data.annotations == stepped[-1].data.annotations).all()


@pytest.mark.parametrize("rule", ["random", "uncertainty", "coverage"])
def test_no_rule_spends_more_than_whole_images_would_cost(rule):
    free, priced = (fits(rule, budgets=(10, 40), image_cost=cost)[-1] for cost in (0, 5))
    assert free.cost == 120
    assert priced.cost == priced.labels + 5 * priced.images_opened
    assert 40 * (3 + 5) - 8 < priced.cost <= 40 * (3 + 5)
    assert (priced.images_opened < free.images_opened) == (rule != "random")


def test_a_method_that_skips_steps_is_still_active_under_an_active_rule():
    class LastOnly(VhCbmRandom):
        def fits_every_step(self):
            return False

    assert [step.budget for step in fits("random", LastOnly, budgets=(10, 40))] == [40]
    last = fits("uncertainty", LastOnly, budgets=(10, 40))[-1]
    assert last.labels == 120
    assert last.images_opened > 40


def test_the_second_annotator_makes_their_own_mistakes_only():
    truth = np.random.RandomState(0).randint(-1, [2, 3, 2], (9_000, 3))
    second = np.where(np.arange(9_000)[:, None] < 3_000, truth, -1)
    second[:1_000, 1] = np.where(truth[:1_000, 1] == 0, 2, truth[:1_000, 1])
    answers = with_real_confusions(truth, second, seed=0)
    confusable = (truth == 0) & (np.arange(len(SCHEMA)) == 1)
    assert (answers == truth)[~confusable].all()
    assert set(answers[confusable]) == {0, 2}
    assert (answers[confusable] == 2).mean() == pytest.approx(1 / 3, abs=0.05)


@pytest.mark.parametrize("rule", ["typiclust", "maxherding", "uherding", "coverage"])
def test_rules_with_their_own_start_reach_every_cluster(rule):
    random, cluster = np.random.RandomState(0), np.arange(120) % 10
    points = random.randn(10, 24)[cluster] + 0.05 * random.randn(120, 24)
    data = replace(PROBLEM.data, train=Inputs(count=120, embeddings=points.astype(np.float32)))
    (first,) = fits(rule, Prior, data, budgets=(10,))
    assert len(set(cluster[first.data.annotated_rows])) == 10


def test_the_typical_point_is_in_the_dense_middle():
    assert most_typical(np.array([[-5.0], [0], [0.1], [0.2], [9]])) == 2


def test_herding_avoids_what_is_covered_and_follows_the_weights():
    points = np.repeat(np.eye(3, dtype=np.float32), [5, 3, 2], axis=0)
    pool = Pool(np.arange(10), points, opened=points[:1])
    assert herd(pool, np.ones(10), 0.5, 2).tolist() == [5, 8]
    assert herd(pool, np.arange(10) >= 8, 0.5, 1).tolist() == [8]


def test_badge_starts_at_the_longest_gradient_and_never_takes_its_copy():
    residuals, points = np.array([[0.5], [0.5], [0.1], [0.0]]), np.eye(2)[[0, 0, 1, 1]]
    for seed in range(10):
        first, second = seed_clusters(residuals, points, 2, np.random.RandomState(seed))
        assert first == 0
        assert second != 1


def test_epig_values_what_tells_of_the_targets_and_not_mere_uncertainty():
    target, unrelated = np.eye(2)[[0, 0, 1, 1]], np.eye(2)[[0, 1, 0, 1]]
    candidates = np.stack([target, unrelated, np.full((4, 2), 0.5)], axis=1)
    assert information_gain(candidates, target[:, None]) == pytest.approx([np.log(2), 0, 0])
