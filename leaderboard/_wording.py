"""How figures are written, and what the headings and marks mean."""

import math

from benchmark._results import MetricInfo
from benchmark.leaderboard._columns import DIGITS, Entry
from benchmark.leaderboard._rows import BUDGET_AREA, BYPASS_MARK, SECOND_ANNOTATOR
from benchmark.leaderboard._statistics import Verdict

OLDER_DEFINITION = "¶"
VERDICT_MARKS = {None: "", Verdict.DIFFERENT: "", Verdict.TIED: "†", Verdict.UNTESTED: "?"}
MARKS = {
    "†": "† is not significantly different from the {reference} (paired, at 5%, corrected for "
    "multiple comparisons).",
    "?": "? was not tested against the {reference}: there are too few seeds.",
    OLDER_DEFINITION: f"{OLDER_DEFINITION} comes from an older definition of the metric, or an "
    "area over other budgets, and is not ranked.",
    BYPASS_MARK: f"{BYPASS_MARK} has a path around the concepts, so its task score does not rest "
    "on them alone.",
}
INTERVALS = (
    "Means over seeds, ± half of a 95% interval, which counts the seeds and, where they were "
    "resampled, the test images."
)
RANKS = (
    "Best in bold, second underlined. Only rows within the budget are ranked: not those with more "
    "concept labels or another budget, nor prior, black-box and true-concepts."
)
ROWS = {
    "prior": "Control: ignores the image. The floor.",
    "class-lookup": "Control: recognises the class, and reads its usual concepts from a table.",
    "black-box": "Control: the task without a bottleneck.",
    "true-concepts": "Control: the task from the true concepts. The ceiling of interventions.",
    SECOND_ANNOTATOR: "How well a second person agrees with the test labels.",
}
_POLICY = "Mean task F1 while 0 to 100% of the concepts are corrected,"
COLUMNS = {
    "method": "The method, its acquisition rule after a slash, and settings that are not default.",
    "backbone": "The pretrained models that the row used.",
    "supervision": "The concept labels allowed: none, a budget in fully annotated images, or all.",
    "labels": "The (image, concept) pairs that were asked for.",
    "images": "The images that were opened to answer.",
    "cost": "The labels, plus the price of the images opened, in answers.",
    "seeds": "The repeats that finished, each with other annotated images.",
    "fit_seconds": "Seconds for the fit at this budget, without encoding.",
    "f1_task": "Macro F1 of the task label.",
    "f1_concept": "F1 of each concept's yes and no, averaged over the concepts.",
    "f1_macro": "Macro F1 over each concept's values, averaged over the concepts.",
    "within_class_auc_p": "Within-class AUC with one kind of score for all rows: probabilities.",
    "f1_most_probable": "Concept F1 with one decision rule for all rows: the most probable value.",
    "roc_auc_concept": "The chance that an image with the concept scores above one without.",
    "within_class_auc": "AUC among images of one class. Recognising only the class gives 0.5.",
    "disentanglement": "DCI disentanglement: how far each score tells of one concept only.",
    "completeness": "DCI completeness: how far each concept is told by one score only.",
    "informativeness": "The error of a forest that predicts the true concepts from the scores.",
    "brier": "Mean squared error of the concept probabilities.",
    "log_loss": "Mean negative log probability of the true concept values.",
    "average_precision": "Area under each concept's precision-recall curve, averaged.",
    "ecce_r": "Calibration: the range of the cumulative error. A constant can score well.",
    "ecce_mad": "Calibration: the largest cumulative error.",
    "ece1": "Calibration: the mean gap between probability and frequency, over 20 bins.",
    "ece2": "Calibration: the mean squared gap, over 20 bins.",
    BUDGET_AREA: "Mean concept F1 over the budgets up to this one.",
    "intervention_none": "Task F1 with no concept corrected.",
    "intervention_full": "Task F1 with every concept corrected.",
    "intervention_random": f"{_POLICY} in random order.",
    "intervention_uncertain": f"{_POLICY} the least certain first.",
    "intervention_ectp": f"{_POLICY} by the expected change of the task prediction.",
    "intervention_coop": f"{_POLICY} by uncertainty and influence together.",
    "intervention_greedy": f"{_POLICY} by an oracle that knows the label.",
    "intervention_erring": f"{_POLICY} by an expert who is sometimes wrong.",
    "nec": "The concepts with a non-zero weight, per class.",
    "anec_5": "Task accuracy with five concepts per class.",
    "anec_avg": "Mean task accuracy with 5 to 30 concepts per class.",
    "oracle_impurity": "Oracle impurity: what scores tell of other concepts. Read it by its floor.",
    "oracle_impurity_floor": "The impurity that perfect concepts get on this many test images.",
    "ctl": "Concept-task leakage: what scores tell of the label beyond the true concepts.",
    "icl": "Interconcept leakage: what scores tell of each other beyond the true concepts.",
    "task_gain": "Task accuracy from the scores, less that from true concepts. Above 0 is leakage.",
    "task_gain_ceiling": "The most that the task gain can be. At 0 it cannot show leakage.",
    "task_gain_control": "The task gain of as many random projections.",
}


def heading(info: MetricInfo) -> str:
    return info.title + {True: " ↑", False: " ↓", None: ""}[info.higher_is_better]


def _digits(value: float) -> int:
    return 1 if abs(value) >= 10 else DIGITS


def figure(value: float, sign: str = "") -> str:
    return f"{value:{sign}z.{_digits(value)}f}"


def spread(value: float, margin: float) -> str:
    """Rounded up, so that a small margin never reads as none."""
    if math.isnan(margin):
        return ""
    digits = _digits(value)
    return f"± {math.ceil(margin * 10**digits) / 10**digits:.{digits}f}"


def entry_spread(entry: Entry) -> str:
    seeds = len(entry.sample.values)
    left_out = f"({seeds} of {seeds + entry.seeds_left_out} seeds)" if entry.seeds_left_out else ""
    return f"{spread(entry.sample.mean, entry.sample.margin)} {left_out}".strip()


def entry_mark(entry: Entry) -> str:
    return VERDICT_MARKS[entry.verdict] if entry.is_comparable else OLDER_DEFINITION


def listed(names: list[str], most: int = 3) -> str:
    shown = names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
