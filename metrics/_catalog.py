"""The built-in metrics, in the order of their columns. An entry here is all that one needs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ._arrays import Array
from ._calibration import (
    BRIER,
    ECCE_MAD,
    ECCE_R,
    LOG_LOSS,
    binned_error,
)
from ._classification import (
    ACCURACY,
    AUC,
    AVERAGE_PRECISION,
    F1,
    auc_within_classes,
    macro_f1,
    task_f1,
    within_class_auc,
)
from ._columns import ByActivation, defined_mean
from ._evaluation import Evaluation
from ._head import curve_area, effective_concepts
from ._leakage import concept_task_leakage, interconcept_leakage, probe_accuracy
from ._metric import Metric
from ._resampling import Resamples
from ._task import TASK
from ._tracks import EXCEPTION_ACCURACY, TRACKS

NO_WITHIN_CLASS_VARIATION = (
    "no concept varies within a class, so this dataset can't tell concept recognition from class "
    "recognition"
)

_FINER_CLASS_DECIDES = "the concepts follow from a finer class, such as the species"
LEAST_MINORITY = 30
"""Images with the rarer value of their class, without which a within-class AUC is noise."""


def _because(reason: str) -> Callable[[Evaluation], str]:
    """Why a metric is undefined on images whose concepts are labelled."""
    return lambda test: (
        "no test image has a concept label" if np.isnan(test.truth).all() else reason
    )


_TWO_VARYING = _because("it needs two activations that vary among the test images")
_TWO_CLASSES = _because("it needs test images of two classes, and four images or more")
_BOTH_PARTS = _because(
    "no activation takes both values in both the fitted and the held-out test images"
)
_LACKS = {"own": "the method has no order of its own", "std": "the method has no posterior"}


def _metric(
    name: str, title: str, higher: bool | None, description: str, compute: Any, **rest: Any
) -> Metric:
    rest |= {"title": title, "description": description}
    return Metric(name=name, compute=compute, higher_is_better=higher, **rest)


def _each(function: ByActivation, field: str) -> dict[str, Any]:
    """`compute` and `needs`, for `function` of each activation's truth and this `field`."""
    return {
        "compute": lambda test: function(test.truth, getattr(test, field)),
        "needs": (field,),
    }


def _within_class_auc(test: Evaluation) -> Array:
    assert test.probabilities is not None
    return auc_within_classes(LEAST_MINORITY)(test.truth, test.probabilities, test._finest_classes)


def _why_no_within_class_auc(test: Evaluation) -> str:
    if math.isnan(within_class_auc(test.truth, test.scores, test._finest_classes)):
        is_finer = test.fine_classes is not None
        return _because(_FINER_CLASS_DECIDES if is_finer else NO_WITHIN_CLASS_VARIATION)(test)
    return f"no activation has {LEAST_MINORITY} test images with the rarer value of their class"


def _concept_f1(field: str) -> dict[str, Any]:
    """For the decisions in that `field`."""
    return {
        "compute": _each(F1, field)["compute"],
        "resample": lambda resamples: resamples.concept_f1(getattr(resamples.test, field)),
        "counts_images": True,
    }


def _calibration(
    name: str, function: ByActivation, title: str, description: str, *tables: str
) -> Metric:
    declared = _each(function, "probabilities")
    declared |= {"tables": (*tables, "calibration"), "resample": lambda r: r.calibration(name)}
    return _metric(name, title, False, f"Calibration: {description}", **declared)


def _corrected(policy: str, point: int | None, *needs: str) -> dict[str, Any]:
    """For the height of a policy's curve at one `point`, or else for its mean height."""

    def compute(test: Evaluation) -> float:
        if policy not in test._interventions:
            return math.nan
        shares, f1 = test._interventions[policy]
        return curve_area(shares, f1) if point is None else float(f1[point])

    def resample(resamples: Resamples) -> Array:
        steps = resamples.test.intervened[policy]
        if point is not None:
            return resamples.task_f1(steps[point])
        curves = [resamples.task_f1(step) for step in steps]
        return np.asarray(np.trapezoid(curves, resamples.test.intervention_shares, axis=0))

    return {
        "compute": compute,
        "resample": resample,
        "needs": ("intervention_shares", *needs),
        "why_undefined": lambda test: _LACKS.get(
            policy, f"not asked for; add --interventions {policy}"
        ),
        "costly": True,
        "counts_images": True,
        "version": 3,
    }


def _policy(policy: str, title: str, order: str, *needs: str, always: bool = False) -> Metric:
    description = f"Mean task F1 while 0 to 100% of the concepts are corrected, {order}."
    tables = ("interventions",) * always + ("intervention_policies",)
    declared = _corrected(policy, None, *needs) | {"tables": tables}
    return _metric(f"intervention_{policy}", f"Interv. {title}", True, description, **declared)


def _likeliest_classes(test: Evaluation) -> Array:
    assert test.task_probabilities is not None
    return np.asarray(test.task_probabilities.argmax(axis=1))


def _nec(test: Evaluation) -> float:
    assert test.head is not None
    # Per standard deviation of the score, so that the scores' units do not decide what is zero.
    spread = test.scores.std(axis=0)[:, None]
    return effective_concepts(test.head.weight * spread)


def _sparse_accuracies(test: Evaluation) -> Array:
    return np.asarray(np.mean(test.sparse_head_predictions == test.labels, axis=1))


def _gains(test: Evaluation) -> Array:
    return np.asarray(test._probe_hits - test._reference.probe_hits)


def _control_gain(test: Evaluation) -> float:
    assert test.random_scores is not None
    return probe_accuracy(test.random_scores, test.labels) - test._reference.task_accuracy


def _impurity(test: Evaluation) -> float:
    return test._reference.purity.impurity(test.bottleneck[test._reference.rows])


_of_structure = partial(_metric, tables=("concept_quality",), costly=True)
_of_head = partial(_metric, tables=("interventions",), costly=True)
_of_leakage = partial(_metric, tables=("leakage",), costly=True)
# fmt: off
BUILT_IN = (
    _metric("f1_task", "F1(Y)", True,
            "Macro F1 of the task label, with rare classes favoured by one rule for all rows.",
            lambda test: task_f1(test.labels, test.predicted_classes),
            needs=("task_probabilities",), resample=Resamples.task_f1,
            tables=("leaderboard", "paper"), counts_images=True, flags_leaks=True, version=2),
    _metric("f1_concept", "F1(C)", True,
            "Mean F1 of each concept's yes and no, with thresholds by one rule for all rows.",
            **_concept_f1("decisions"), tables=("leaderboard", "paper", "by_concept"),
            flags_leaks=True, gated_by_concept=True, version=2),
    EXCEPTION_ACCURACY,
    _metric("roc_auc_concept", "AUC(C)", True,
            "The chance that an image with the concept scores above one without.",
            **_each(AUC, "scores"), resample=lambda r: r.auc("scores"),
            tables=("leaderboard", "paper", "by_concept"), flags_leaks=True, gated_by_concept=True),
    _metric("within_class_auc", "Within-class AUC", True,
            "AUC of the probabilities among images of one class. Its floor is class-lookup's.",
            _within_class_auc, needs=("probabilities",), why_undefined=_why_no_within_class_auc,
            resample=lambda r: r.auc("probabilities", within_classes=True,
                                     least_minority=LEAST_MINORITY),
            tables=("leaderboard", "by_concept"), version=2),
    *TRACKS,
    *TASK,
    _metric("accuracy_concept", "Acc(C)", True,
            "The share of activations that the most probable value gets right.",
            _each(ACCURACY, "_most_probable")["compute"],
            resample=lambda r: r.mean(1 - np.abs(r.test.truth - r.test._most_probable)),
            tables=("concept_quality",), counts_images=True),
    _metric("f1_macro", "Macro F1(C)", True,
            "Macro F1 over each concept's values, averaged over the concepts.",
            lambda test: macro_f1(test.truth, test.decisions, test.owners), version=2,
            resample=Resamples.macro_f1, tables=("concept_quality",), counts_images=True),
    _metric("f1_most_probable", "F1(C), argmax", True,
            "Concept F1 of the most probable value.",
            **_concept_f1("_most_probable"), needs=("probabilities",), tables=("concept_quality",)),
    _metric("f1_own", "F1(C), own", True, "Concept F1 of the method's own decisions.",
            **_concept_f1("own_decisions"), needs=("own_decisions",), tables=("concept_quality",)),
    _metric("f1_task_most_probable", "F1(Y), argmax", True,
            "Task F1 of the most probable class, as the VH-CBM paper has it.",
            lambda test: task_f1(test.labels, _likeliest_classes(test)),
            needs=("task_probabilities",), resample=lambda r: r.task_f1(_likeliest_classes(r.test)),
            tables=("concept_quality",), counts_images=True),
    _metric("average_precision", "AP(C)", True,
            "Area under each concept's precision-recall curve, averaged.",
            **_each(AVERAGE_PRECISION, "scores"),
            tables=("concept_quality",), flags_leaks=True),
    _metric("log_loss", "Log loss", False,
            "Mean negative log probability of the true concept values.",
            **_each(LOG_LOSS, "probabilities"), tables=("concept_quality",)),
    _metric("brier", "Brier", False, "Mean squared error of the concept probabilities.",
            **_each(BRIER, "probabilities"),
            resample=lambda r: r.mean(np.square(r.test.truth - r.test.probabilities)),
            tables=("leaderboard", "calibration", "concept_quality", "by_concept")),
    _of_structure("disentanglement", "DIS", True,
                  "DCI disentanglement: how far each score tells of one concept only.",
                  lambda test: test._dci.disentanglement, why_undefined=_TWO_VARYING,
                  tables=("leaderboard", "paper")),
    _of_structure("completeness", "Completeness", True,
                  "DCI completeness: how far each concept is told by one score only.",
                  lambda test: test._dci.completeness, why_undefined=_TWO_VARYING),
    _of_structure("informativeness", "Inform. error", False,
                  "The error of a forest that predicts the true concepts from the scores.",
                  lambda test: test._dci.informativeness, why_undefined=_BOTH_PARTS),
    _calibration("ecce_r", ECCE_R, "ECCE-R",
                 "the range of the cumulative error. A constant can score well.",
                 "leaderboard", "paper", "by_concept"),
    _calibration("ecce_mad", ECCE_MAD, "ECCE-MAD", "the largest cumulative error."),
    _calibration("ece1", binned_error(1), "ECE1",
                 "the mean gap between probability and frequency, over 20 bins."),
    _calibration("ece2", binned_error(2), "ECE2", "the mean squared gap, over 20 bins."),
    _of_head("intervention_none", "No correction", True, "Task F1 with no concept corrected.",
             **_corrected("random", point=0)),
    _of_head("intervention_full", "All corrected", True, "Task F1 with every concept corrected.",
             **_corrected("random", point=-1)),
    _policy("random", "random", "in random order", always=True),
    _policy("uncertain", "uncertain", "the least certain first", "probabilities", always=True),
    _policy("own", "own order", "in the order that the method itself chooses"),
    _policy("std", "GP std", "the widest posterior first"),
    _policy("ectp", "ECTP", "by the expected change of the task prediction", "probabilities"),
    _policy("coop", "CooP", "by uncertainty and influence together", "probabilities"),
    _policy("greedy", "greedy", "by an oracle that knows the label"),
    _policy("erring", "erring", "by an expert who is sometimes wrong"),
    _of_head("nec", "NEC", None, "The concepts with a non-zero weight, per class.", _nec,
             needs=("head",)),
    _of_head("anec_5", "ANEC-5", True, "Task accuracy with five concepts per class.",
             lambda test: _sparse_accuracies(test)[0], needs=("sparse_head_predictions",)),
    _of_head("anec_avg", "ANEC-avg", True, "Mean task accuracy with 5 to 30 concepts per class.",
             lambda test: _sparse_accuracies(test).mean(), needs=("sparse_head_predictions",)),
    _of_leakage("oracle_impurity", "OIS", False,
                "Oracle impurity: what scores tell of other concepts. Read it by its floor.",
                _impurity, why_undefined=_BOTH_PARTS),
    _of_leakage("oracle_impurity_floor", "OIS floor", None,
                "The impurity that perfect concepts get on this many test images.",
                lambda test: test._reference.impurity_floor, why_undefined=_BOTH_PARTS),
    _of_leakage("ctl", "CTL", False,
                "Concept-task leakage: what scores tell of the label beyond the true concepts.",
                lambda test: concept_task_leakage(test.truth, test.bottleneck, test.labels),
                why_undefined=_TWO_CLASSES),
    _of_leakage("icl", "ICL", False,
                "Interconcept leakage: what scores tell of each other beyond the true concepts.",
                lambda test: interconcept_leakage(test.truth, test.bottleneck),
                why_undefined=_because("it needs two activations, and four test images or more")),
    _of_leakage("task_gain", "Task gain", None,
                "Task accuracy from the scores, less that from true concepts. Above 0 is leakage.",
                lambda test: defined_mean(_gains(test)), resample=lambda r: r.mean(_gains(r.test)),
                counts_images=True, why_undefined=_TWO_CLASSES),
    _of_leakage("task_gain_ceiling", "Gain ceiling", None,
                "The most that the task gain can be. At 0 it cannot show leakage.",
                lambda test: 1 - test._reference.task_accuracy, why_undefined=_TWO_CLASSES),
    _of_leakage("task_gain_control", "Control gain", None,
                "The task gain of as many random projections.",
                _control_gain, needs=("random_scores",), why_undefined=_TWO_CLASSES),
)
# fmt: on
METRICS_VERSION = max(metric.version for metric in BUILT_IN)
