"""One chosen table or figure: as a file of its own, or as a block of a Markdown page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmark._common import InputError, markdown
from benchmark.leaderboard._boards.boards import Board, metrics_in
from benchmark.leaderboard._boards.selection import FIGURES, Selection
from benchmark.leaderboard._tables import formats
from benchmark.leaderboard._tables.formats import Table
from benchmark.leaderboard._tables.labels_needed import labels_needed_table
from benchmark.leaderboard._tables.latex import as_latex
from benchmark.leaderboard._tables.ranking import ranking_table
from benchmark.leaderboard._tables.tables import side_by_side, stacked

_TABLE_SUFFIXES = (".tex", ".md", ".csv")
_FIGURE_SUFFIXES = (".pdf", ".png")
_TAKES = {
    "scores": (
        *("columns", "budget", "across", "baseline", "published"),
        *("intervals", "notes", "label"),
    ),
    "ranking": ("columns", "budget", "notes", "label"),
    "labels-needed": ("columns", "targets", "x", "intervals", "notes", "label"),
    "budget": ("columns", "x", "intervals"),
    "interventions": ("columns", "budget", "intervals"),
    "calibration": ("budget",),
}
"""What each kind of table or figure can be told, besides its datasets, rows, names and caption."""


def _refuse_idle_keys(selection: Selection) -> None:
    optional = {key for keys in _TAKES.values() for key in keys}
    if idle := (selection.model_fields_set & optional) - set(_TAKES[selection.show]):
        raise InputError(f"{min(idle)} does nothing for show {selection.show}; leave it out")


def _tables(every_board: Sequence[Board], selection: Selection) -> list[Table]:
    _refuse_idle_keys(selection)
    boards = selection.of(every_board)
    if selection.published and (selection.across or selection.baseline):
        raise InputError("published rows do not go with across or baseline; leave one out")
    if selection.show == "scores":
        default = (
            ("f1_task", "f1_concept") if selection.across else metrics_in("leaderboard", boards)
        )
        selection = selection.model_copy(update={"columns": selection.columns or default})
        return [(side_by_side if selection.across else stacked)(boards, selection)]
    if selection.show == "ranking":
        made = [ranking_table(boards, selection)]
        lack = "two rows that are ranked on two datasets"
    else:
        made = [labels_needed_table(board, selection) for board in boards]
        lack = "a row that has the metric at two budgets"
    if not any(made):
        raise InputError(f"{selection.show} needs {lack}")
    return [t if selection.notes else replace(t, notes=[], legend=[]) for t in made if t]


def table_markdown(boards: Sequence[Board], selection: Selection) -> str:
    tables = _tables(boards, selection)
    parts = [markdown(selection.caption)]
    for table in tables:
        parts += [f"**{markdown(table.title)}**"] * (len(tables) > 1)
        remarks = [*table.notes, *(table.legend if table is tables[-1] else [])]
        parts += [formats.markdown_grid(table, aligned=False), markdown(" ".join(remarks))]
    return "\n\n".join(filter(None, parts)) + "\n"


def exported(boards: Sequence[Board], selection: Selection, file: Path) -> bytes:
    """The content for `file`, in the format that its suffix names."""
    suffixes = _FIGURE_SUFFIXES if selection.show in FIGURES else _TABLE_SUFFIXES
    suffix = file.suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"{file}: show {selection.show} is written as {' or '.join(suffixes)}")
    if selection.show in FIGURES:
        from benchmark.leaderboard._figures.figures import draw_selection

        _refuse_idle_keys(selection)
        return draw_selection(selection.of(boards), selection, suffix[1:])
    if suffix == ".md":
        return table_markdown(boards, selection).encode()
    tables = _tables(boards, selection)
    if suffix == ".csv":
        return formats.as_csv(tables).encode()
    floats = []
    for number, table in enumerate(tables, 1):
        caption, label = selection.caption or f"{table.title}.", selection.label or "tab:results"
        if len(tables) > 1:
            caption, label = f"{selection.caption} {table.title}.", f"{label}-{number}"
        floats.append((table, caption, label))
    return as_latex(floats).encode()
