"""The metrics of every record, under the names of their columns in results.csv."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmark import metrics
from benchmark._common import Array
from benchmark.metrics._evaluation import Evaluation, Metric
from benchmark.metrics._leakage import probe_accuracy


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
        probe_accuracy(getattr(test, field), test.labels) - test._true_concept_accuracy
    )


def _intervention(name: str, title: str, policy: str, point: int | None = None) -> Metric:
    """The mean height of a policy's curve, or its height at one `point`."""

    def compute(test: Evaluation) -> float:
        if policy not in test._interventions:
            return math.nan
        shares, f1 = test._interventions[policy]
        return metrics.curve_area(shares, f1) if point is None else float(f1[point])

    costly = _costly(f"intervention_{name}", title, compute, True, "intervention_shares")
    return replace(costly, version=2)


_SPARSE = "sparse_head_predictions"
# fmt: off
BUILT_IN = (
    Metric(name="f1_task", title="F1(Y)", compute=_task_f1, higher_is_better=True,
           needs=("task_probabilities",)),
    _per_activation("f1_concept", "F1(C)", metrics.concept_f1, "decisions", True),
    _per_activation("roc_auc_concept", "AUC(C)", metrics.concept_roc_auc, "scores", True),
    _costly("disentanglement", "DIS", lambda test: test._dci.disentanglement, True),
    _per_activation("ecce_r", "ECCE-R", metrics.ecce_r, "probabilities", False),
    _per_activation("ecce_mad", "ECCE-MAD", metrics.ecce_mad, "probabilities", False),
    _per_activation("ece1", "ECE1", metrics.ece1, "probabilities", False),
    _per_activation("ece2", "ECE2", metrics.ece2, "probabilities", False),
    _per_activation("average_precision", "AP(C)", metrics.average_precision, "scores", True),
    _per_activation("brier", "Brier", metrics.brier_score, "probabilities", False),
    _per_activation("log_loss", "Log loss", metrics.log_loss, "probabilities", False),
    _costly("completeness", "Completeness", lambda test: test._dci.completeness, True),
    _costly("informativeness", "Inform. error", lambda test: test._dci.informativeness, False),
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
    _costly("oracle_impurity", "OIS",
            lambda test: metrics.oracle_impurity(test.truth, test.scores), False),
    _costly("task_gain", "Task gain", _gain("scores"), None),
    _costly("task_gain_control", "Control gain", _gain("random_scores"), None, "random_scores"),
)
# fmt: on
