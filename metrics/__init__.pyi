from ._calibration import bin_totals as bin_totals
from ._calibration import brier_score as brier_score
from ._calibration import cumulative_gaps as cumulative_gaps
from ._calibration import ecce_mad as ecce_mad
from ._calibration import ecce_r as ecce_r
from ._calibration import ece1 as ece1
from ._calibration import ece2 as ece2
from ._calibration import log_loss as log_loss
from ._catalog import BUILT_IN as BUILT_IN
from ._catalog import NO_WITHIN_CLASS_VARIATION as NO_WITHIN_CLASS_VARIATION
from ._classification import average_precision as average_precision
from ._classification import concept_f1 as concept_f1
from ._classification import concept_roc_auc as concept_roc_auc
from ._classification import f1_from_counts as f1_from_counts
from ._classification import macro_f1 as macro_f1
from ._classification import task_f1 as task_f1
from ._classification import two_sided_f1 as two_sided_f1
from ._classification import within_class_auc as within_class_auc
from ._columns import defined_mean as defined_mean
from ._columns import per_concept as per_concept
from ._dci import completeness as completeness
from ._dci import disentanglement as disentanglement
from ._dci import informativeness as informativeness
from ._evaluation import METRICS_VERSION as METRICS_VERSION
from ._evaluation import Evaluation as Evaluation
from ._evaluation import Metric as Metric
from ._head import LinearHead as LinearHead
from ._head import curve_area as curve_area
from ._head import effective_concepts as effective_concepts
from ._head import intervention_curve as intervention_curve
from ._impurity import oracle_impurity as oracle_impurity
from ._impurity import oracle_impurity_floor as oracle_impurity_floor
from ._intervals import bootstrap_interval as bootstrap_interval
from ._leakage import concept_task_leakage as concept_task_leakage
from ._leakage import interconcept_leakage as interconcept_leakage
from ._leakage import task_gain as task_gain
from ._resampling import resample_weights as resample_weights
from ._resampling import resampled_metrics as resampled_metrics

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
    "concept_task_leakage",
    "curve_area",
    "disentanglement",
    "ecce_mad",
    "ecce_r",
    "ece1",
    "ece2",
    "effective_concepts",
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
]
