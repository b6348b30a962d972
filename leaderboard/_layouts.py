"""The tables that every report has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmark.leaderboard._boards import Board, Budget
from benchmark.leaderboard._formats import Table
from benchmark.leaderboard._labels_needed import labels_needed_table
from benchmark.leaderboard._ranking import ranking_table
from benchmark.leaderboard._rows import BUDGET_AREA, Row
from benchmark.leaderboard._selection import Selection
from benchmark.leaderboard._tables import stacked
from benchmark.metrics import BUILT_IN

PAPER = ("f1_task", "f1_concept", "roc_auc_concept", "disentanglement", "ecce_r")
MAIN = (*PAPER[:3], "within_class_auc", "brier", *PAPER[3:])
_POLICIES = ("random", "uncertain", "ectp", "coop", "greedy", "erring")


def _without_active(board: Board) -> list[Row]:
    return [row for row in board.rows if not row.is_active]


def _without_random_twins(board: Board) -> list[Row]:
    active = {row.family for row in board.rows if row.is_active} | {"vh-cbm-random"}
    return [row for row in board.rows if row.is_active or row.family not in active]


@dataclass(frozen=True)
class Layout:
    name: str
    title: str
    metrics: tuple[str, ...]
    rows: Callable[[Board], list[Row]] | None = None
    """If not all."""


_ALWAYS = (
    Layout("leaderboard", "Leaderboard", MAIN),
    Layout("table2", "With active annotation", PAPER, _without_random_twins),
    Layout("table3", "With random annotation", PAPER, _without_active),
    Layout("table4", "Calibration", ("ecce_r", "ecce_mad", "ece1", "ece2", "brier")),
    Layout(
        "concept_quality",
        "Concept quality",
        (
            *("f1_macro", "f1_most_probable", "within_class_auc_p"),
            *("average_precision", "log_loss", "brier"),
            *("completeness", "informativeness", BUDGET_AREA),
        ),
    ),
    Layout(
        "interventions",
        "Interventions and sparsity",
        (
            *(f"intervention_{name}" for name in ("none", "full", *_POLICIES[:2])),
            *("nec", "anec_5", "anec_avg"),
        ),
    ),
    Layout(
        "leakage",
        "Leakage",
        (
            *("oracle_impurity", "oracle_impurity_floor", "ctl", "icl"),
            *("task_gain", "task_gain_ceiling", "task_gain_control"),
        ),
    ),
)


def layouts(boards: Sequence[Board]) -> list[Layout]:
    steps = [record.steps[-1] for board in boards for row in board.rows for record in row.done]
    policies = tuple(f"intervention_{policy}" for policy in _POLICIES)
    built_in = {BUDGET_AREA, *(metric.name for metric in BUILT_IN)}
    plugins = dict.fromkeys(name for b in boards for name in b.metrics if name not in built_in)
    chosen = list(_ALWAYS)
    if any(step.value(policy) is not None for step in steps for policy in policies[2:]):
        chosen.append(Layout("intervention_policies", "Intervention policies", policies))
    if plugins:
        chosen.append(Layout("plugin_metrics", "Plugin metrics", tuple(plugins)))
    return chosen


def facts(board: Board) -> tuple[str, ...]:
    priced = ("cost",) if board.first.protocol.image_cost else ()
    return ("supervision", "labels", "images", *priced, "seeds")


@dataclass(frozen=True)
class Sheet:
    """A file of tables, most often one per dataset."""

    name: str
    title: str
    tables: list[Table]


def make_sheets(boards: Sequence[Board], budget: Budget | None) -> list[Sheet]:
    """The leaderboard comes first."""

    def table(board: Board, layout: Layout) -> Table:
        columns = (*facts(board), *layout.metrics)
        selection = Selection(columns=columns, budget=board.find_budget(budget))
        shown = board.only(layout.rows(board)) if layout.rows else board
        return stacked([shown], selection, always_models=True)

    def by_budget(board: Board) -> Table:
        columns = tuple(f"f1_concept@{each}" for each in board.budgets)
        return stacked([board], Selection(columns=columns), always_models=True)

    needed = [labels_needed_table(board, Selection()) for board in boards]
    ranking = ranking_table(boards, Selection(budget=budget))
    sheets = [
        *(
            Sheet(each.name, each.title, [table(b, each) for b in boards])
            for each in layouts(boards)
        ),
        Sheet("budgets", "Every budget", [by_budget(b) for b in boards if len(b.budgets) > 1]),
        Sheet("labels_needed", "Annotation needed", [each for each in needed if each]),
        Sheet("ranking", "Ranking across datasets", [ranking] if ranking else []),
    ]
    return [sheet for sheet in sheets if sheet.tables]
