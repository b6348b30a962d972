"""The metrics of every record, under the names of their columns in results.csv."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmark import metrics
from benchmark._common import Array
from benchmark.metrics._evaluation import Evaluation, Metric
from benchmark.metrics._leakage import probe_accuracy

NO_WITHIN_CLASS_VARIATION = (
    "no concept varies within a class, so this dataset can't tell concept recognition from class "
    "recognition"
)
_TWO_VARYING = "it needs two activations that vary among the test images"
_TWO_CLASSES = "it needs test images of two classes, and four images or more"
_BOTH_PARTS = "no activation takes both values in both the fitted and the held-out test images"


def _per_activation(
    name: str, title: str, function: Callable[..., float], field: str, higher_is_better: bool
) -> Metric:
    return Metric(
        name=name,
        title=title,
        compute=lambda test: metrics.per_concept(function, test.truth, getattr(test, field)),
        higher_is_better=higher_is_better,
        needs=(field,),
    )


def _costly(
    name: str, title: str, compute: Callable[[Evaluation], float], higher: bool | None, *needs: str
) -> Metric:
    return Metric(
        name=name, title=title, compute=compute, higher_is_better=higher, needs=needs, costly=True
    )


def _task_f1(test: Evaluation) -> float:
    assert test.task_probabilities is not None
    return metrics.task_f1(test.labels, test.task_probabilities.argmax(axis=1))


def _nec(test: Evaluation) -> float:
    assert test.head is not None
    # Per standard deviation of the score, so that the scores' units do not decide what is zero.
    spread = test.scores.std(axis=0)[:, None]
    return metrics.effective_concepts(test.head.weight * spread)


def _sparse_accuracies(test: Evaluation) -> Array:
    return np.asarray(np.mean(test.sparse_head_predictions == test.labels, axis=1))


def _gain(field: str) -> Callable[[Evaluation], float]:
    return lambda test: (
        probe_accuracy(getattr(test, field), test.labels) - test._reference.task_accuracy
    )


def _within_class_auc(name: str, title: str, field: str) -> Metric:
    def compute(test: Evaluation) -> Array:
        ranked = getattr(test, field)
        return metrics.per_concept(metrics.within_class_auc, test.truth, ranked, labels=test.labels)

    metric = Metric(name=name, title=title, compute=compute, higher_is_better=True, needs=(field,))
    return _because(NO_WITHIN_CLASS_VARIATION, metric)


def _f1_most_probable(test: Evaluation) -> Array:
    return metrics.per_concept(metrics.concept_f1, test.truth, test._most_probable)


def _macro_f1(test: Evaluation) -> float:
    return metrics.macro_f1(test.truth, test.decisions, test.owners)


def _impurity(test: Evaluation) -> float:
    return test._reference.purity.impurity(test.bottleneck[test._reference.rows])


def _ctl(test: Evaluation) -> float:
    return metrics.concept_task_leakage(test.truth, test.bottleneck, test.labels)


def _icl(test: Evaluation) -> float:
    return metrics.interconcept_leakage(test.truth, test.bottleneck)


def _because(reason: str, metric: Metric) -> Metric:
    """The metric with its reason for being undefined on images whose concepts are labelled."""

    def why_undefined(test: Evaluation) -> str:
        return "no test image has a concept label" if np.isnan(test.truth).all() else reason

    return replace(metric, why_undefined=why_undefined)


def _intervention(name: str, title: str, policy: str, point: int | None = None) -> Metric:
    """The mean height of a policy's curve, or its height at one `point`."""

    def compute(test: Evaluation) -> float:
        if policy not in test._interventions:
            return math.nan
        shares, f1 = test._interventions[policy]
        return metrics.curve_area(shares, f1) if point is None else float(f1[point])

    costly = _costly(f"intervention_{name}", title, compute, True, "intervention_shares")
    reason = f"the {policy} intervention policy was not run"
    return replace(costly, version=2, why_undefined=lambda test: reason)


_SPARSE = "sparse_head_predictions"
# fmt: off
BUILT_IN = (
    Metric(name="f1_task", title="F1(Y)", compute=_task_f1, higher_is_better=True,
           needs=("task_probabilities",)),
    _per_activation("f1_concept", "F1(C)", metrics.concept_f1, "decisions", True),
    _per_activation("roc_auc_concept", "AUC(C)", metrics.concept_roc_auc, "scores", True),
    _within_class_auc("within_class_auc", "Within-class AUC", "scores"),
    _because(_TWO_VARYING,
             _costly("disentanglement", "DIS", lambda test: test._dci.disentanglement, True)),
    _per_activation("ecce_r", "ECCE-R", metrics.ecce_r, "probabilities", False),
    _per_activation("ecce_mad", "ECCE-MAD", metrics.ecce_mad, "probabilities", False),
    _per_activation("ece1", "ECE1", metrics.ece1, "probabilities", False),
    _per_activation("ece2", "ECE2", metrics.ece2, "probabilities", False),
    _per_activation("average_precision", "AP(C)", metrics.average_precision, "scores", True),
    _per_activation("brier", "Brier", metrics.brier_score, "probabilities", False),
    _per_activation("log_loss", "Log loss", metrics.log_loss, "probabilities", False),
    Metric(name="f1_most_probable", title="F1(C), argmax", compute=_f1_most_probable,
           higher_is_better=True, needs=("probabilities",)),
    _within_class_auc("within_class_auc_p", "Within-class AUC of p", "probabilities"),
    Metric(name="f1_macro", title="Macro F1(C)", compute=_macro_f1, higher_is_better=True,
           needs=("decisions",)),
    _because(_TWO_VARYING,
             _costly("completeness", "Completeness", lambda test: test._dci.completeness, True)),
    _because(_BOTH_PARTS, _costly("informativeness", "Inform. error",
                                  lambda test: test._dci.informativeness, False)),
    _intervention("none", "No correction", "random", point=0),
    _intervention("full", "All corrected", "random", point=-1),
    _intervention("random", "Interv. random", "random"),
    _intervention("uncertain", "Interv. uncertain", "uncertain"),
    _intervention("ectp", "Interv. ECTP", "ectp"),
    _intervention("coop", "Interv. CooP", "coop"),
    _intervention("greedy", "Interv. greedy", "greedy"),
    _intervention("erring", "Interv. erring", "erring"),
    _costly("nec", "NEC", _nec, None, "head"),
    _costly("anec_5", "ANEC-5", lambda test: _sparse_accuracies(test)[0], True, _SPARSE),
    _costly("anec_avg", "ANEC-avg", lambda test: _sparse_accuracies(test).mean(), True, _SPARSE),
    _because(_BOTH_PARTS, _costly("oracle_impurity", "OIS",
                                  _impurity, False)),
    _because(_BOTH_PARTS, _costly("oracle_impurity_floor", "OIS floor",
                                  lambda test: test._reference.impurity_floor, None)),
    _because(_TWO_CLASSES, _costly("ctl", "CTL", _ctl, False)),
    _because("it needs two activations, and four test images or more",
             _costly("icl", "ICL", _icl, False)),
    _because(_TWO_CLASSES, _costly("task_gain", "Task gain", _gain("bottleneck"), None)),
    _because(_TWO_CLASSES, _costly("task_gain_ceiling", "Gain ceiling",
                                   lambda test: 1 - test._reference.task_accuracy, None)),
    _because(_TWO_CLASSES, _costly("task_gain_control", "Control gain", _gain("random_scores"),
                                   None, "random_scores")),
)
# fmt: on
