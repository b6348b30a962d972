"""What holds for every metric of a record, on seeded tables with ties and unknown labels."""

import doctest
import importlib
import pkgutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from benchmark import metrics

ROWS, OWNERS = 200, np.array([0, 1, 1, 1, 2])
BY_NAME = {metric.name: metric for metric in metrics.BUILT_IN}
POLICIES = ("random", "uncertain", "own", "std", "ectp", "coop", "greedy", "erring")
# These fit a model to a seeded share of the rows, so another order is another sample.
SAMPLED = {"disentanglement", "completeness", "informativeness", "ctl", "icl"} | {
    name for name in BY_NAME if name.startswith(("oracle_impurity", "task_gain"))
}
RANGES = dict.fromkeys(BY_NAME, (0, 1)) | {
    "log_loss": (0, 17),
    "informativeness": (0, 2),
    "nec": (0, len(OWNERS)),
    "task_gain": (-1, 1),
    "task_gain_control": (-1, 1),
}


def evaluation(seed, noise=1.0, rows=slice(None)):
    random = np.random.RandomState(seed)
    values = random.randint([2, 3, 2], size=(ROWS, 3))
    truth = np.column_stack([values[:, 0], np.eye(3)[values[:, 1]], values[:, 2]])
    labels = np.where(random.rand(ROWS) < 0.3, random.randint(3, size=ROWS), values[:, 1])
    scores = (8 * truth - 4 + 4 * noise * random.randn(*truth.shape)).round()
    probabilities = expit(scores)
    probabilities[:, 1:4] = softmax(scores[:, 1:4], axis=1)
    truth[(random.rand(ROWS, 3) < 0.1)[:, OWNERS]] = np.nan
    logits = np.eye(3)[labels] + noise * random.randn(6, ROWS, 3)
    classes = logits.argmax(axis=2)[:, rows]
    points = np.random.RandomState(seed).rand(ROWS, 3, 2)
    peaks = points + 0.1 * noise * np.random.RandomState(seed).randn(ROWS, 3, 2)
    is_known = ~np.isnan(truth[:, [0, 1, 4]])
    return metrics.Evaluation(
        is_exception=((values == 0) & is_known)[rows],
        subgroups=values[rows, 0],
        shifted=0,
        positive_class=1,
        places=metrics.Places(owns=np.eye(3, dtype=bool), points=points[rows]),
        heat_peaks=peaks[rows],
        shared_heat_peaks=peaks[rows, :1],
        labels=labels[rows],
        truth=truth[rows],
        scores=scores[rows],
        decisions=(scores > 0)[rows],
        own_decisions=(scores > 0)[rows],
        probabilities=probabilities[rows],
        task_probabilities=softmax(logits[0], axis=1)[rows],
        owners=OWNERS,
        head=metrics.LinearHead(random.randn(5, 3), np.zeros(3), -np.ones(5), np.ones(5)),
        sparse_head_predictions=classes,
        random_scores=random.randn(ROWS, 5)[rows],
        intervention_shares=np.linspace(0, 1, 6),
        intervened=dict.fromkeys(POLICIES, classes),
    )


def values(test, names=BY_NAME):
    return {name: metrics.defined_mean(np.ravel(BY_NAME[name].compute(test))) for name in names}


@pytest.mark.parametrize("seed", range(3))
def test_values_are_in_range_and_repeatable(seed):
    first = values(evaluation(seed))
    assert first == values(evaluation(seed))
    assert [n for n, (low, high) in RANGES.items() if not low <= first[n] <= high] == []


@pytest.mark.parametrize("seed", range(3))
def test_row_order_and_repeated_rows_do_not_matter(seed):
    # Repeated rows would let further activations into within-class AUC.
    exact, order = (
        BY_NAME.keys() - SAMPLED - {"within_class_auc"},
        np.random.RandomState(seed).permutation(ROWS),
    )
    test = evaluation(seed)
    by_truth = np.argsort(test.truth[:, 0])  # Puts all positives last within each group of ties.
    for rows in (order, by_truth, np.tile(order, 2)):
        assert values(evaluation(seed, rows=rows), exact) == pytest.approx(values(test, exact))


def test_the_scores_unit_and_the_classes_numbers_do_not_matter():
    test = evaluation(0)
    assert values(replace(test, scores=64 * test.scores)) == pytest.approx(values(test))
    names = ["within_class_auc", "ctl", "task_gain"]
    assert values(replace(test, labels=2 - test.labels), names) == pytest.approx(
        values(test, names)
    )


def test_every_ranked_metric_prefers_true_predictions_to_noisy_ones():
    """Noise leaks nothing, and can even out a task head that is too modest."""
    perfect, noisy = values(evaluation(0, noise=0)), values(evaluation(0, noise=3))
    for name, metric in BY_NAME.items():
        if metric.higher_is_better is not None and name not in ("ctl", "icl", "ece_task"):
            gain = perfect[name] - noisy[name]
            assert (gain if metric.higher_is_better else -gain) > 0.02, name


def test_scores_that_all_tie_are_at_chance():
    test = evaluation(0)
    tied = values(
        replace(
            test, scores=np.ones_like(test.scores), probabilities=np.full_like(test.scores, 0.5)
        )
    )
    assert tied["roc_auc_concept"] == tied["within_class_auc"] == 0.5
    assert tied["average_precision"] == pytest.approx(np.nanmean(test.truth, axis=0).mean())
    assert tied["disentanglement"] == tied["ctl"] == tied["icl"] == 0


@pytest.mark.parametrize("rows", [1, 2, 5])
@pytest.mark.parametrize("truth", [None, 0.0, np.nan])
def test_tiny_or_unlabelled_tests_give_a_value_or_a_reason(rows, truth):
    test = evaluation(0, rows=slice(rows))
    test = test if truth is None else replace(test, truth=np.full_like(test.truth, truth))
    for name, value in values(test).items():
        assert np.isfinite(value) or (np.isnan(value) and BY_NAME[name].why_undefined(test)), name


def test_one_decision_rule_ignores_a_methods_own_thresholds():
    test, names = evaluation(0, noise=0), ["f1_concept", "f1_most_probable"]
    always = values(replace(test, decisions=np.ones_like(test.decisions)), names)
    assert always["f1_most_probable"] == 1
    assert always["f1_concept"] < 0.4


def test_within_class_auc_reads_probabilities_of_activations_with_enough_minority_images():
    test = evaluation(0, noise=0)
    assert values(replace(test, scores=-test.scores), ["within_class_auc"]) == {
        "within_class_auc": 1
    }
    labels = np.arange(200) // 100
    truth = np.column_stack([np.arange(200) < minority for minority in (29, 30)]).astype(float)
    given = {"scores": truth, "decisions": truth, "probabilities": truth, "owners": np.arange(2)}
    found = BY_NAME["within_class_auc"].compute(
        metrics.Evaluation(labels=labels, truth=truth, **given)
    )
    np.testing.assert_array_equal(found, [np.nan, 1])


def test_the_docstrings_examples_hold():
    modules = [each.name for each in pkgutil.iter_modules(metrics.__path__, "benchmark.metrics.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in modules]
    assert sum(r.attempted for r in results) > 20
    assert not any(r.failed for r in results)
