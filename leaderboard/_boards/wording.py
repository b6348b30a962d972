"""How figures are written, and what the headings and marks mean."""

import math

from benchmark._results import MetricInfo
from benchmark.leaderboard._boards.columns import DIGITS, ColumnEntry
from benchmark.leaderboard._boards.rows import BYPASS_MARK, LEAK_MARK, Row
from benchmark.leaderboard._boards.statistics import Verdict
from benchmark.methods import Role

OLDER_DEFINITION = "¶"
VERDICT_MARKS = {None: "", Verdict.DIFFERENT: "", Verdict.TIED: "†", Verdict.TOO_FEW: "?"}
MARKS = {
    "†": "† is not significantly different from the {reference} (paired, at 5%, corrected for "
    "multiple comparisons).",
    "?": "? has too few seeds or test images to tell it from the {reference}, which is no tie.",
    LEAK_MARK: f"{LEAK_MARK} has concept scores that tell more of the class than the true concepts "
    "do, so corrections may lower its task score.",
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
    "concept labels or another budget, nor the floor, the black box and the ceiling."
)
UNSHOWN = "Ranks and marks also count the rows that are not shown."
ROLES = {
    Role.FLOOR: "Control: ignores the image. The floor.",
    Role.CLASS_ONLY: "Control: recognises the class, and reads its usual concepts from a table.",
    Role.BLACK_BOX: "Control: the task without a bottleneck.",
    Role.CEILING: "Control: the task from the true concepts. The ceiling of interventions.",
    Role.GIVEN_GROUPS: "Ceiling: is told the subgroups, which no ranked row is.",
    Role.CONTROL: "A control.",
    Role.PERSON: "How well a second person agrees with the test labels.",
}
COLUMNS = {
    "method": "The method, its acquisition rule after a slash, and settings that are not default.",
    "backbone": "The pretrained models that the row used.",
    "supervision": "The concept labels allowed: none, a budget in fully annotated images, or all.",
    "labels": "The (image, concept) pairs that were asked for.",
    "images": "The images that were opened to answer.",
    "cost": "The labels, plus the price of the images opened, in answers.",
    "seeds": "The repeats that finished, each with other annotated images.",
    "fit_seconds": "Seconds for the fit at this budget, without encoding.",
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


def entry_spread(entry: ColumnEntry) -> str:
    seeds = len(entry.sample.values)
    left_out = f"({seeds} of {seeds + entry.seeds_left_out} seeds)" if entry.seeds_left_out else ""
    return f"{spread(entry.sample.mean, entry.sample.margin)} {left_out}".strip()


def entry_mark(entry: ColumnEntry) -> str:
    return VERDICT_MARKS[entry.verdict] if entry.is_comparable else OLDER_DEFINITION


def listed(names: list[str], most: int = 3) -> str:
    shown = names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def explained(row: Row) -> str:
    """What the method is, for a reader who has not met it."""
    source = f"({row.first.citation})" if row.first.citation else ""
    return " ".join(filter(None, [ROLES.get(row.role), row.first.description, source]))
