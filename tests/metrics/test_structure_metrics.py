"""DCI, interventions, sparsity and leakage, on cases with a known answer."""

import math

import numpy as np
import pytest
from scipy.linalg import hadamard
from sklearn.ensemble import RandomForestRegressor

from benchmark import metrics
from benchmark.metrics._dci import _focus, fitted_rows

RANDOM = np.random.RandomState(0)
TRUTH = RANDOM.randint(2, size=(2_000, 8))
NOISE = RANDOM.randn(2_000, 8)


@pytest.mark.parametrize("importance", ["splits", "impurity"])
@pytest.mark.parametrize("jitter", [0, 0.05])
def test_perfect_concepts_are_disentangled_and_mixed_ones_are_not(importance, jitter):
    scores = TRUTH + jitter * NOISE
    for metric in (metrics.disentanglement, metrics.completeness):
        assert metric(TRUTH, scores[:, ::-1], importance=importance) > 0.97
        assert metric(TRUTH, scores @ hadamard(8), importance=importance) < 0.25


def test_dci_formula_and_edges():
    assert _focus(np.array([[1, 0.5], [0, 0.5]])) == pytest.approx(1 - 0.75 * 0.918296)
    assert metrics.disentanglement(TRUTH, np.ones(TRUTH.shape)) == 0
    assert math.isnan(metrics.disentanglement(TRUTH[:, 0], NOISE[:, 0]))
    with_gaps = np.hstack([np.where(NOISE > 1, np.nan, TRUTH), np.zeros((2_000, 1))])
    assert metrics.disentanglement(with_gaps, TRUTH) > 0.97
    assert metrics.disentanglement(TRUTH, TRUTH + NOISE) == metrics.disentanglement(
        TRUTH, TRUTH + NOISE
    )


def test_forests_split_as_exact_ones_do_where_noise_takes_the_last_splits():
    random = np.random.RandomState(0)
    truth = (random.rand(3_000, 20) < 0.2).astype(float)
    scores, rows = truth + 0.3 * random.randn(3_000, 20), fitted_rows(3_000, 0)
    shares = []
    for column in truth[rows].T:
        forest = RandomForestRegressor(10, max_depth=3, min_samples_leaf=5, random_state=0)
        used = np.concatenate([tree.tree_.feature for tree in forest.fit(scores[rows], column)])
        shares.append(np.bincount(used[used >= 0], minlength=20) / (used >= 0).sum())
    assert metrics.disentanglement(truth, scores) == pytest.approx(
        _focus(np.transpose(shares)), abs=0.02
    )


def test_informativeness_is_a_held_out_error():
    assert metrics.informativeness(TRUTH, TRUTH) < 0.01
    assert metrics.informativeness(TRUTH, NOISE) == pytest.approx(1, abs=0.03)


def test_correcting_the_deciding_concept_first_mends_the_task_at_once():
    truth, labels = TRUTH[:, :4].astype(float), TRUTH[:, 0]
    weight = np.array([[0, 1], [0, 0], [0, 0], [0, 0]])
    head = metrics.LinearHead(weight, np.zeros(2), absent=-np.ones(4), present=np.ones(4))
    for order, expected in (([3, 2, 1, 0], [0, 1, 1, 1, 1]), ([0, 1, 2, 3], [0, 0, 0, 0, 1])):
        priority = np.tile(order, (len(truth), 1))
        shares, f1 = metrics.intervention_curve(
            labels, truth, 1 - 2 * truth, head, priority, np.arange(4)
        )
        assert f1.tolist() == expected
    assert metrics.curve_area(shares, f1) == 0.125
    assert metrics.effective_concepts(weight) == 0.5


def test_impurity_counts_what_a_score_tells_of_other_concepts():
    assert metrics.oracle_impurity(TRUTH, 3 * TRUTH - 1) == 0
    # Each score gives away both concepts: two entries rise from 0.5 to 1.
    pair = np.random.RandomState(1).randint(2, size=(50_000, 2))
    assert metrics.oracle_impurity(pair, 2 * pair + pair[:, ::-1]) == pytest.approx(
        0.5**0.5, abs=0.015
    )


def test_task_gain_shows_a_label_smuggled_into_the_scores():
    concepts, labels = TRUTH[:, :3], TRUTH[:, 7]
    assert metrics.task_gain(concepts, concepts, labels) == 0
    smuggled = np.column_stack([concepts, 0.01 * labels])
    assert metrics.task_gain(concepts, smuggled, labels) == pytest.approx(0.5, abs=0.06)
