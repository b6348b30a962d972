import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as sklearn

from benchmark import metrics

CALIBRATION = [metrics.ecce_r, metrics.ecce_mad, metrics.ece1, metrics.ece2]
ON_PROBABILITIES = [*CALIBRATION, metrics.brier_score, metrics.log_loss]
ON_SCORES = [metrics.concept_roc_auc, metrics.average_precision]


def sample(seed, rows=200):
    """Rounded, so that there are many ties and many values on bin edges."""
    random = np.random.RandomState(seed)
    truth = (random.rand(rows, 4) < [0.1, 0.3, 0.5, 0.9]).astype(int)
    return truth, expit(2 * truth - 1 + random.randn(rows, 4)).round(2).clip(0.01, 0.99)


@pytest.mark.parametrize("seed", range(5))
def test_agreement_with_scikit_learn(seed):
    truth, probabilities = sample(seed)
    pairs = [
        (metrics.concept_roc_auc, sklearn.roc_auc_score, probabilities),
        (metrics.average_precision, sklearn.average_precision_score, probabilities),
        (metrics.brier_score, sklearn.brier_score_loss, probabilities),
        (metrics.log_loss, sklearn.log_loss, probabilities),
        (
            metrics.concept_f1,
            lambda y, d: sklearn.f1_score(y, d, average="macro"),
            probabilities > 0.5,
        ),
    ]
    for ours, theirs, prediction in pairs:
        expected = list(map(theirs, truth.T, prediction.T))
        assert metrics.per_concept(ours, truth, prediction) == pytest.approx(expected, abs=1e-12)
        assert ours(truth, prediction) == pytest.approx(np.mean(expected), abs=1e-12)


def test_task_f1_averages_over_the_classes_in_the_truth():
    truth, predicted = np.random.RandomState(0).randint([[4], [6]], size=(2, 100))
    expected = sklearn.f1_score(truth, predicted, average="macro", labels=range(4))
    assert metrics.task_f1(truth, predicted) == pytest.approx(expected)
    assert metrics.task_f1(["a", "b"], ["a", "c"]) == 0.5


@pytest.mark.parametrize(
    ("metric", "truth", "prediction", "options", "expected"),
    [
        (metrics.ece1, [1, 0], [0.92, 1], {"bins": 10}, 0.46),
        (metrics.ece1, [1, 0], [0.5, 0.6], {"bins": 2}, 0.55),
        (metrics.ece1, [1, 1], [0.2, 0.8], {}, 0.5),
        (metrics.ece2, [1, 1], [0.2, 0.8], {}, 0.34),
        (metrics.ecce_r, [1, 0, 0, 1], [0.2, 0.6, 0.7, 0.9], {}, 0.325),
        (metrics.ecce_mad, [1, 0, 0, 1], [0.2, 0.6, 0.7, 0.9], {}, 0.2),
        (metrics.ecce_r, [1, 1], [0.2, 0.8], {}, 0.5),
        (metrics.ecce_r, [0, 0, 1, 1], [0.5] * 4, {}, 0),
        (metrics.concept_roc_auc, [0, 0, 0, 1], [-2, 0.1, 0.9, 1.1], {}, 1),
        *[(metric, [0, 1], [0, 1], {}, 0) for metric in ON_PROBABILITIES],
    ],
)
def test_worked_examples(metric, truth, prediction, options, expected):
    value = metric(truth, prediction, **options)
    assert type(value) is float
    assert value == pytest.approx(expected)


@pytest.mark.parametrize("metric", ON_PROBABILITIES + ON_SCORES)
def test_row_order_and_unknown_rows_do_not_matter(metric):
    truth, probabilities = sample(0)
    order, expected = np.random.RandomState(1).permutation(200), metric(truth, probabilities)
    assert metric(truth[order], probabilities[order]) == pytest.approx(expected)
    padded = (
        np.vstack([truth, np.full((50, 4), np.nan)]),
        np.vstack([probabilities, probabilities[:50]]),
    )
    assert metric(*padded) == pytest.approx(expected)


@pytest.mark.parametrize("metric", [*ON_SCORES, metrics.concept_f1])
def test_a_constant_concept_is_nan_and_left_out(metric):
    assert math.isnan(metric([0, 0], [0, 1]))
    assert metric([[0, 0], [0, 1]], [[1, 0], [1, 1]]) == 1


@pytest.mark.parametrize(
    ("metric", "truth", "prediction", "message"),
    [
        *[(metric, [0, 0, 0, 1], [-2, 0.1, 0.9, 1.1], "logits") for metric in ON_PROBABILITIES],
        (metrics.concept_f1, [0, 1], [0.2, 0.7], "threshold"),
        (metrics.concept_roc_auc, [-1, 1], [0, 1], "0 or 1"),
        (metrics.concept_roc_auc, [0, 1], [0, np.nan], "NaN"),
        (metrics.ece1, [0, 1], [0, 1, 1], "shape"),
        (metrics.task_f1, [0, 1], [0.2, 0.9], "classes"),
    ],
)
def test_wrong_input_is_refused_by_name(metric, truth, prediction, message):
    with pytest.raises(ValueError, match=message):
        metric(truth, prediction)


def test_intervals_from_three_seeds_cover_the_true_mean():
    samples = np.random.RandomState(0).randn(300, 3)
    intervals = np.array([metrics.bootstrap_interval(sample) for sample in samples])
    assert 0.91 < ((intervals[:, 0] < 0) & (intervals[:, 1] > 0)).mean() < 0.99
    assert math.isnan(metrics.bootstrap_interval([1.0])[0])
    assert metrics.bootstrap_interval([1.0], [np.linspace(0, 2, 200)]) == pytest.approx(
        (0.05, 1.95), abs=0.02
    )


def test_resampled_metrics_equal_the_metrics_of_the_resampled_rows():
    from benchmark._protocol import POLICIES
    from benchmark.metrics._catalog import BUILT_IN
    from benchmark.metrics._resampling import resample_weights

    truth, probabilities = sample(2)
    truth = np.where(np.random.RandomState(0).rand(200, 4) < 0.1, np.nan, truth)

    def evaluation(rows):
        p = probabilities[rows]
        return metrics.Evaluation(
            is_exception=(p[:, :3] < 0.4) & ~np.isnan(truth[rows][:, [0, 1, 3]]),
            subgroups=rows % 2,
            shifted=0,
            positive_class=1,
            places=metrics.Places(owns=np.ones((3, 1), dtype=bool), points=p[:, None, :2]),
            heat_peaks=np.repeat(p[:, None, 2:], 3, axis=1),
            shared_heat_peaks=p[:, None, 1:3],
            labels=rows % 3,
            truth=truth[rows],
            scores=p,
            decisions=p > 0.5,
            probabilities=p,
            own_decisions=p > 0.3,
            task_probabilities=p[:, :3],
            class_weights=np.array([1, 2, 3]),
            owners=np.array([0, 1, 1, 2]),
            intervention_shares=np.array([0, 0.25, 1]),
            intervened=dict.fromkeys(POLICIES, (3 * p[:, :3].T).astype(int).clip(0, 2)),
        )

    weights = resample_weights(np.arange(200) // 4, resamples=3)
    assert (weights[::4] == weights[3::4]).all()
    resamples = metrics.Resamples(evaluation(np.arange(200)), weights)
    resampled = {each.name: each.resampled(resamples) for each in BUILT_IN if each.resample}
    # Its probe is fitted once, and only the held-out hits are resampled.
    del resampled["task_gain"]
    assert len(resampled) == 41
    for metric in (metric for metric in BUILT_IN if metric.name in resampled):
        drawn = [evaluation(np.repeat(np.arange(200), w.astype(int))) for w in weights.T]
        expected = [np.nanmean(metric.compute(each)) for each in drawn]
        # AUCs are resampled to first order, against a spread of 0.03 between these resamples.
        tolerance = 0.01 if "auc" in metric.name else 1e-5
        assert resampled[metric.name] == pytest.approx(expected, abs=tolerance), metric.name
        assert replace(metric, resample=True).resampled(resamples) == pytest.approx(expected)


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("classes", [2, 12, 60])
def test_one_image_of_difference_is_not_significant(classes, seeds):
    from benchmark.metrics._resampling import _task_f1, resample_weights

    labels, weights = np.arange(120) % classes, resample_weights(np.arange(120))
    for image in range(10):
        one_wrong = np.where(np.arange(120) == image, (labels + 1) % classes, labels)
        value = metrics.task_f1(labels, one_wrong) - 1
        resampled = _task_f1(labels, one_wrong, classes, weights) - 1
        low, high = metrics.bootstrap_interval([value] * seeds, [resampled] * seeds)
        assert low < value < high == 0


def test_within_class_auc_weights_the_classes_by_their_pairs():
    (truth, scores), labels = sample(3), np.random.RandomState(9).choice(3, 200, p=[0.2, 0.3, 0.5])
    expected = []
    for y, s in zip(truth.T, scores.T, strict=True):
        parts = [labels == k for k in range(3) if np.ptp(y[labels == k])]
        areas = [sklearn.roc_auc_score(y[part], s[part]) for part in parts]
        pairs = [y[part].sum() * (1 - y[part]).sum() for part in parts]
        expected.append(np.average(areas, weights=pairs))
    assert metrics.within_class_auc(truth, scores, labels) == pytest.approx(np.mean(expected))


def test_concepts_that_follow_from_the_class_have_no_within_class_auc_and_say_so():
    labels = np.arange(30) % 3
    truth = np.eye(3)[labels]
    metric = next(each for each in metrics.BUILT_IN if each.name == "within_class_auc")
    given = {"labels": labels, "scores": truth, "decisions": truth, "owners": np.arange(3)}
    test = metrics.Evaluation(truth=truth, probabilities=truth, **given)
    assert np.isnan(metric.compute(test)).all()
    assert "can't tell concept recognition from class" in metric.why_undefined(test)
    unlabelled = metrics.Evaluation(truth=truth * np.nan, **given)
    assert metric.why_undefined(unlabelled) == "no test image has a concept label"


def test_macro_f1_is_scikit_learns_for_each_concept():
    true, decided = np.random.RandomState(0).randint([4, 2], size=(2, 100, 2))
    expected = [sklearn.f1_score(true[:, c], decided[:, c], average="macro") for c in range(2)]
    truth, decisions = (np.column_stack([np.eye(4)[v[:, 0]], v[:, 1]]) for v in (true, decided))
    assert metrics.macro_f1(truth, decisions, [0, 0, 0, 0, 1]) == pytest.approx(np.mean(expected))


@pytest.mark.parametrize(
    "metric", [*ON_PROBABILITIES, *ON_SCORES, metrics.disentanglement, metrics.oracle_impurity]
)
def test_data_frames_are_matched_by_name(metric):
    truth, probabilities = sample(0)
    named = [pd.DataFrame(each, columns=list("abcd")) for each in (truth, probabilities)]
    assert metric(named[0], named[1][list("dbac")]) == metric(truth, probabilities)
    assert metric(named[0], pd.DataFrame(probabilities)) == metric(truth, probabilities)


def test_each_concept_is_matched_by_name_or_refused():
    truth = pd.DataFrame({"a": [0, 1], "b": [1, 0]})
    assert metrics.per_concept(metrics.concept_f1, truth, truth[["b", "a"]]).tolist() == [1, 1]
    with pytest.raises(ValueError, match="the column 'b' once"):
        metrics.concept_roc_auc(truth, truth.rename(columns={"b": "c"}))


@pytest.mark.parametrize("names", [["cat", "dog"], pd.Series(["0", "1"]), ["cat", None]])
def test_labels_of_different_kinds_are_refused(names):
    with pytest.raises(ValueError, match="text"):
        metrics.task_f1(names, [0, 1])


@pytest.mark.parametrize("metric", ON_PROBABILITIES)
def test_a_probability_may_be_off_by_rounding(metric):
    assert metric([0, 1, 1], [-1e-8, 0.6, 1.0000001]) == metric([0, 1, 1], [0, 0.6, 1])


def test_the_tasks_calibration_sets_confidence_against_accuracy():
    labels = [1] * 30 + [0] * 10
    scores = metrics.evaluate(labels, labels, labels, task_probabilities=[0.9] * 40)
    assert scores["ece_task"].value == pytest.approx(0.9 - 0.75)
