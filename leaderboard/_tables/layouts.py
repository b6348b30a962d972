"""The tables that every report has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmark.leaderboard._boards.boards import Board, Budget, declared_metrics, metrics_in
from benchmark.leaderboard._boards.selection import Selection
from benchmark.leaderboard._tables.formats import Table
from benchmark.leaderboard._tables.labels_needed import labels_needed_table
from benchmark.leaderboard._tables.ranking import ranking_table
from benchmark.leaderboard._tables.tables import stacked


def _without_random_twins(board: Board) -> list[Board]:
    active = {row.family for row in board.rows if row.is_active}
    return [board.only(row for row in board.rows if row.is_active or row.family not in active)]


def _models(board: Board) -> list[Board]:
    return [board.models_contest] if board.models_contest.rows else []


def _rules(board: Board) -> list[Board]:
    return board.rules_contests


@dataclass(frozen=True)
class Layout:
    name: str
    title: str
    metrics: tuple[str, ...]
    parts: Callable[[Board], list[Board]] | None = None
    """The tables that a dataset gets, if not one of all its rows."""

    def tables(self, board: Board, budget: int) -> list[Table]:
        declared = declared_metrics([board])
        is_idle = {
            name: info.is_optional and name not in board.metrics for name, info in declared.items()
        }
        if not (metrics := [name for name in self.metrics if not is_idle.get(name)]):
            return []
        selection = Selection(columns=(*facts(board), *metrics), budget=budget)
        parts = self.parts(board) if self.parts else [board]
        return [stacked([part], selection, always_models=True) for part in parts]


CONTESTS = ("models", "rules")
"""The layouts that compare one thing at a time."""
_LAYOUTS = (
    ("leaderboard", "Leaderboard", "leaderboard", None),
    ("models", "Models, under random annotation", "leaderboard", _models),
    ("rules", "Acquisition rules, under one model", "leaderboard", _rules),
    ("table2", "With active annotation", "paper", _without_random_twins),
    ("table3", "With random annotation", "paper", _models),
    ("table4", "Calibration", "calibration", None),
    ("task", "The task", "task", None),
    ("concept_quality", "Concept quality", "concept_quality", None),
    ("interventions", "Interventions and sparsity", "interventions", None),
    ("shift", "Shift and exceptions", "shift", None),
    ("location", "Location", "location", None),
    ("leakage", "Leakage", "leakage", None),
    ("intervention_policies", "Intervention policies", "intervention_policies", None),
    ("plugin_metrics", "Plugin metrics", "plugin_metrics", None),
)
"""The file's name, its title, the name that its metrics have in `tables`, and its parts."""


def layouts(boards: Sequence[Board]) -> list[Layout]:
    steps = [record.steps[-1] for board in boards for row in board.rows for record in row.done]
    further = {*metrics_in("intervention_policies", boards)} - {
        *metrics_in("interventions", boards)
    }
    has_further = any(step.value(policy) is not None for step in steps for policy in further)
    return [
        Layout(name, title, metrics, parts)
        for name, title, table, parts in _LAYOUTS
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

    def tables(layout: Layout) -> list[Table]:
        return [table for b in boards for table in layout.tables(b, b.find_budget(budget))]

    def by_budget(board: Board) -> Table:
        columns = tuple(f"f1_concept@{each}" for each in board.budgets)
        return stacked([board], Selection(columns=columns), always_models=True)

    needed = [labels_needed_table(board, Selection()) for board in boards]
    ranking = ranking_table(boards, Selection(budget=budget))
    sheets = [
        *(TableFile(each.name, each.title, tables(each)) for each in layouts(boards)),
        TableFile("budgets", "Every budget", [by_budget(b) for b in boards if len(b.budgets) > 1]),
        TableFile("labels_needed", "Annotation needed", [each for each in needed if each]),
        TableFile("ranking", "Ranking across datasets", [ranking] if ranking else []),
    ]
    return [sheet for sheet in sheets if sheet.tables]
