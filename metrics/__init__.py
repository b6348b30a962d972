"""Metrics as plain functions of `(truth, prediction)`. None of them needs torch.

Concept metrics take one binary column or an (images, activations) array. NaN in the truth marks
an unknown label. An undefined result is NaN, and is left out of the mean over activations.
"""

from benchmark.metrics._calibration import brier_score, ecce_mad, ecce_r, ece1, ece2, log_loss
from benchmark.metrics._classification import (
    average_precision,
    concept_f1,
    concept_roc_auc,
    task_f1,
)
from benchmark.metrics._columns import per_concept
from benchmark.metrics._dci import completeness, disentanglement, informativeness
from benchmark.metrics._evaluation import Evaluation, Metric
from benchmark.metrics._head import (
    LinearHead,
    curve_area,
    effective_concepts,
    intervention_curve,
)
from benchmark.metrics._intervals import bootstrap_interval
from benchmark.metrics._leakage import oracle_impurity, task_gain

__all__ = [
    "Evaluation",
    "LinearHead",
    "Metric",
    "average_precision",
    "bootstrap_interval",
    "brier_score",
    "completeness",
    "concept_f1",
    "concept_roc_auc",
    "curve_area",
    "disentanglement",
    "ecce_mad",
    "ecce_r",
    "ece1",
    "ece2",
    "effective_concepts",
    "informativeness",
    "intervention_curve",
    "log_loss",
    "oracle_impurity",
    "per_concept",
    "task_f1",
    "task_gain",
]
