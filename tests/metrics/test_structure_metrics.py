"""DCI, interventions, sparsity and leakage, on cases with a known answer."""

import math

import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.special import softmax
from sklearn.ensemble import RandomForestRegressor

from benchmark import metrics
from benchmark.metrics._columns import fitted_rows
from benchmark.metrics._dci import _concentration
from benchmark.metrics._reference import reference_for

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
    assert _concentration(np.array([[1, 0.5], [0, 0.5]])) == pytest.approx(1 - 0.75 * 0.918296)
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
        _concentration(np.transpose(shares)), abs=0.02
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


def test_information_estimates_agree_with_scikit_learn_and_with_theory():
    from sklearn.feature_selection import mutual_info_classif

    from benchmark.metrics._information import mutual_information

    labels = TRUTH[:, 0] + 2 * TRUTH[:, 1]
    score = labels[:, None] + NOISE[:, :1]
    theirs = mutual_info_classif(score, labels, random_state=0)[0]
    assert mutual_information(score, labels) == pytest.approx(theirs, abs=0.005)
    for width in (1, 2):
        first, second = NOISE[:, :width], NOISE[:, :width] + NOISE[:, -width:]
        assert mutual_information(first, second) == pytest.approx(width * math.log(2) / 2, abs=0.06)


def test_ctl_and_icl_flag_a_class_lookup_that_task_gain_calls_clean():
    random = np.random.RandomState(1)
    labels, table = random.randint(5, size=1_000), random.uniform(0.1, 0.9, (5, 4))
    # The class is among the concepts, so no bottleneck can beat them at the task.
    truth = np.hstack([random.rand(1_000, 4) < table[labels], np.eye(5)[labels]])
    class_probabilities = softmax(5 * np.eye(5)[labels] + random.randn(1_000, 5), axis=1)
    lookup = class_probabilities @ np.stack([truth[labels == k].mean(axis=0) for k in range(5)])
    honest = truth + 0.1 * random.randn(*truth.shape)
    assert metrics.task_gain(truth, lookup, labels) <= 0
    assert metrics.concept_task_leakage(truth, honest, labels) < 0.02
    assert metrics.concept_task_leakage(truth, lookup, labels) > 0.2
    assert metrics.interconcept_leakage(truth, honest) < 0.01
    assert metrics.interconcept_leakage(truth, lookup) > 0.05


def test_leakage_metrics_read_the_concept_vectors():
    truth, labels = TRUTH[:600, :3].astype(float), TRUTH[:600, 7]
    scores = truth + 0.1 * NOISE[:600, :3]
    hidden = labels[:, None] + 2 * truth[:, [1, 2, 0]] + 4 * truth[:, [2, 0, 1]]
    given = {"labels": labels, "truth": truth, "scores": scores, "decisions": truth}
    plain = metrics.Evaluation(owners=np.arange(3), **given)
    vectors = np.dstack([scores, hidden + 0.05 * NOISE[:600, 3:6], np.tile(labels[:, None], 3)])
    leaky = metrics.Evaluation(owners=np.arange(3), concept_vectors=vectors, **given)
    for metric in metrics.BUILT_IN:
        if metric.name in ("ctl", "icl", "oracle_impurity", "task_gain"):
            assert metric.compute(leaky) > metric.compute(plain) + 0.25, metric.name


def test_the_impurity_floor_is_what_perfect_scores_get():
    truth = (np.random.RandomState(1).rand(300, 20) < 0.2).astype(float)
    perfect = truth + 0.001 * np.random.RandomState(2).randn(300, 20)
    floor = metrics.oracle_impurity_floor(truth)
    assert floor > 0.1
    assert floor == pytest.approx(metrics.oracle_impurity(truth, perfect), abs=0.02)


def test_the_true_concepts_figures_are_reused_only_for_the_same_test_split():
    truth, labels = TRUTH.astype(float), TRUTH[:, 0].copy()
    first = reference_for(truth, labels, 3)
    assert first.task_accuracy == 1
    assert reference_for(truth.copy(), labels.copy(), 3) is first
    labels[:] = NOISE[:, 0] > 0
    assert reference_for(truth, labels, 3).task_accuracy < 0.6
    truth[:, 1:] = truth[:, :1]
    assert reference_for(truth, labels, 3).disentanglement < 0.2 < first.disentanglement
    assert reference_for(truth, labels, 4).dci_depth == 4
