"""The tables that every report has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmark.leaderboard._boards.boards import Board, Budget, metrics_in
from benchmark.leaderboard._boards.rows import Row
from benchmark.leaderboard._boards.selection import Selection
from benchmark.leaderboard._tables.formats import Table
from benchmark.leaderboard._tables.labels_needed import labels_needed_table
from benchmark.leaderboard._tables.ranking import ranking_table
from benchmark.leaderboard._tables.tables import stacked


def _without_active(board: Board) -> list[Row]:
    return [row for row in board.rows if not row.is_active]


def _without_random_twins(board: Board) -> list[Row]:
    active = {row.family for row in board.rows if row.is_active}
    return [row for row in board.rows if row.is_active or row.family not in active]


@dataclass(frozen=True)
class Layout:
    name: str
    title: str
    metrics: tuple[str, ...]
    rows: Callable[[Board], list[Row]] | None = None
    """If not all."""


_LAYOUTS = (
    ("leaderboard", "Leaderboard", "leaderboard", None),
    ("table2", "With active annotation", "paper", _without_random_twins),
    ("table3", "With random annotation", "paper", _without_active),
    ("table4", "Calibration", "calibration", None),
    ("concept_quality", "Concept quality", "concept_quality", None),
    ("interventions", "Interventions and sparsity", "interventions", None),
    ("leakage", "Leakage", "leakage", None),
    ("intervention_policies", "Intervention policies", "intervention_policies", None),
    ("plugin_metrics", "Plugin metrics", "plugin_metrics", None),
)
"""The file's name, its title, the name that its metrics have in `tables`, and its rows."""


def layouts(boards: Sequence[Board]) -> list[Layout]:
    steps = [record.steps[-1] for board in boards for row in board.rows for record in row.done]
    further = {*metrics_in("intervention_policies", boards)} - {
        *metrics_in("interventions", boards)
    }
    has_further = any(step.value(policy) is not None for step in steps for policy in further)
    return [
        Layout(name, title, metrics, rows)
        for name, title, table, rows in _LAYOUTS
        if (metrics := metrics_in(table, boards))
        and (has_further or table != "intervention_policies")
    ]


def facts(board: Board) -> tuple[str, ...]:
    priced = ("cost",) if board.first.protocol.image_cost else ()
    return ("supervision", "labels", "images", *priced, "seeds")


@dataclass(frozen=True)
class TableFile:
    """A file of tables, most often one per dataset."""

    name: str
    title: str
    tables: list[Table]


def make_sheets(boards: Sequence[Board], budget: Budget | None) -> list[TableFile]:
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
            TableFile(each.name, each.title, [table(b, each) for b in boards])
            for each in layouts(boards)
        ),
        TableFile("budgets", "Every budget", [by_budget(b) for b in boards if len(b.budgets) > 1]),
        TableFile("labels_needed", "Annotation needed", [each for each in needed if each]),
        TableFile("ranking", "Ranking across datasets", [ranking] if ranking else []),
    ]
    return [sheet for sheet in sheets if sheet.tables]
