"""Metrics as plain functions of `(truth, prediction)`. None of them needs torch.

Concept metrics take one binary column or an (images, activations) array. NaN in the truth marks
an unknown label. An undefined result is NaN, and is left out of the mean over activations.
"""

import lazy_loader

# Each name in the stub beside this file loads on first use.
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]

__all__ = [
    "Estimate",
    "Evaluation",
    "LinearHead",
    "Metric",
    "Resamples",
    "average_precision",
    "bootstrap_interval",
    "brier_score",
    "completeness",
    "concept_accuracy",
    "concept_f1",
    "concept_roc_auc",
    "concept_task_leakage",
    "curve_area",
    "disentanglement",
    "ecce_mad",
    "ecce_r",
    "ece1",
    "ece2",
    "effective_concepts",
    "evaluate",
    "informativeness",
    "interconcept_leakage",
    "intervention_curve",
    "log_loss",
    "macro_f1",
    "oracle_impurity",
    "oracle_impurity_floor",
    "per_concept",
    "task_f1",
    "task_gain",
    "within_class_auc",
    "worst_group_accuracy",
]


def __dir__() -> list[str]:
    return __all__
