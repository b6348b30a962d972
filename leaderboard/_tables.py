"""Which rows and columns each table has, and who is best in each column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchmark.leaderboard._boards import BUDGET_AREA, Board, Row, Sample
from benchmark.metrics import BUILT_IN

MAIN = ("f1_task", "f1_concept", "roc_auc_concept", "disentanglement", "ecce_r")
CALIBRATION = ("ecce_r", "ecce_mad", "ece1", "ece2")
LEAD = ("Method", "Backbone", "Supervision", "Labels", "Images", "Seeds")
LEGEND = (
    "Means over seeds at the last budget, ± half of a 95% bootstrap interval over seeds and, for "
    "F1, AUC, ECCE and ECE, test images. Best in bold, second underlined; † is not significantly "
    "different from the best. Fully supervised rows and the prior are outside the ranking. Labels "
    "counts (image, concept) pairs, and Images those opened to give them."
)


@dataclass(frozen=True)
class Layout:
    name: str
    title: str
    metrics: tuple[str, ...]
    without: str = ""
    """A method that the paper's table leaves to its twin."""


LEADERBOARD = Layout("leaderboard", "Leaderboard", MAIN)
LAYOUTS = (
    LEADERBOARD,
    Layout("table2", "With active annotation", MAIN, without="vh-cbm-random"),
    Layout("table3", "With random annotation", MAIN, without="vh-cbm-active"),
    Layout("table4", "Calibration", CALIBRATION),
    Layout(
        "concept_quality",
        "Concept quality",
        ("average_precision", "brier", "log_loss", "completeness", "informativeness", BUDGET_AREA),
    ),
    Layout(
        "interventions",
        "Interventions and sparsity",
        ("intervention_random", "intervention_uncertain", "nec", "anec_5", "anec_avg"),
    ),
    Layout("leakage", "Leakage", ("oracle_impurity", "task_gain", "task_gain_control")),
)


@dataclass(frozen=True)
class Entry:
    sample: Sample
    reason: str
    """Why there is no value."""
    rank: int = 0
    """1 for the best, 2 for the second, otherwise 0."""
    tied: bool = False

    @property
    def text(self) -> str:
        if not self.sample.values:
            return "failed" if self.reason == "failed" else "–"
        low, high = self.sample.interval
        digits = 1 if abs(self.sample.mean) >= 10 else 3
        spread = "" if math.isnan(low) else f" ± {(high - low) / 2:.{digits}f}"
        return f"{self.sample.mean:z.{digits}f}{spread}"


@dataclass(frozen=True)
class Line:
    row: Row
    entries: list[Entry]

    @property
    def lead(self) -> list[str]:
        row = self.row
        counts = (row.last(lambda step: step.labels), row.last(lambda step: step.images_opened))
        supervision = str(row.first.supervision)
        if supervision == "budget" and row.budgets:
            supervision = f"budget {row.budgets[-1]}"
        failed = len(row.records) - len(row.done)
        return [
            row.method,
            row.backbone,
            supervision,
            *("–" if count is None else f"{count:,.0f}" for count in counts),
            f"{len(row.done)} ({failed} failed)" if failed else str(len(row.done)),
        ]


@dataclass(frozen=True)
class Table:
    board: Board
    metrics: tuple[str, ...]
    headings: list[str]
    lines: list[Line]


def _reason(row: Row, metric: str) -> str:
    if not row.done:
        return "failed"
    score = row.done[0].steps[-1].metrics.get(metric)
    return (score.reason or "") if score else "not computed for this row"


def _column(rows: Sequence[Row], metric: str, higher_is_better: bool | None) -> list[Entry]:
    samples = [row.sample(metric) for row in rows]
    ranked = [s for row, s in zip(rows, samples, strict=True) if row.is_ranked and s.values]
    if higher_is_better is None or len(ranked) < 2:
        ranked = []
    ranked.sort(key=lambda sample: sample.mean, reverse=bool(higher_is_better))
    # By the figures shown, so that two that look equal are marked alike.
    podium = list(dict.fromkeys(round(sample.mean, 3) for sample in ranked))[:2]
    entries = []
    for row, sample in zip(rows, samples, strict=True):
        competes, shown = any(sample is each for each in ranked), round(sample.mean, 3)
        rank = podium.index(shown) + 1 if competes and shown in podium else 0
        tied = competes and rank != 1 and sample.is_tied_with(ranked[0])
        entries.append(Entry(sample, _reason(row, metric), rank, tied))
    return entries


def make_table(board: Board, layout: Layout) -> Table:
    rows = [row for row in board.rows if row.first.method != layout.without]
    headings, columns = [], []
    for metric in layout.metrics:
        info = board.metrics.get(metric)
        direction = info.higher_is_better if info else None
        headings.append(
            (info.title if info else metric) + {True: " ↑", False: " ↓", None: ""}[direction]
        )
        columns.append(_column(rows, metric, direction))
    lines = [Line(row, list(entries)) for row, *entries in zip(rows, *columns, strict=True)]
    return Table(board, layout.metrics, headings, lines)


def make_tables(boards: Sequence[Board]) -> dict[Layout, list[Table]]:
    built_in = {BUDGET_AREA, *(metric.name for metric in BUILT_IN)}
    added = dict.fromkeys(
        name for board in boards for name in board.metrics if name not in built_in
    )
    layouts = [
        *LAYOUTS,
        *([Layout("plugin_metrics", "Plugin metrics", tuple(added))] if added else []),
    ]
    return {layout: [make_table(board, layout) for board in boards] for layout in layouts}
