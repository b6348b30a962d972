"""The VH-CBM paper's own figures (Debole et al., 2026, Tables 2 to 4), to stand beside a run's."""

import csv
from pathlib import Path

from benchmark.leaderboard._boards.boards import Board
from benchmark.leaderboard._boards.selection import ColumnName, Selection
from benchmark.leaderboard._tables.formats import NO_VALUE, TableCell

_BUDGET = 340
AS_PUBLISHED = {"f1_task": "f1_task_most_probable", "f1_concept": "f1_own"}
"""For the paper's columns, those of ours that decide as it does."""
PUBLISHED_NOTE = (
    f"Published rows are from arXiv 2605.16405, at budget {_BUDGET} on the whole dataset. They "
    "compare with rows of head=paper, in the columns F1(Y), argmax and F1(C), own."
)


def published_rows(dataset: str) -> list[dict[str, str]]:
    """Each has a method, a backbone if the method was run on two, and its metrics as text."""
    text = (Path(__file__).with_name("assets") / "published.csv").read_text(encoding="utf-8")
    rows = (row for row in csv.DictReader(text.splitlines()) if row["dataset"] == dataset)
    return [row | {ours: row[theirs] for theirs, ours in AS_PUBLISHED.items()} for row in rows]


def published_cells(board: Board, selection: Selection) -> dict[str, list[TableCell]]:
    """By display name, for the board's methods that the paper ran. They are never ranked."""
    rows = {
        row["method"]: row
        for row in published_rows(board.first.dataset.name)
        if selection.published and row["backbone"] in ("", selection.published)
    }

    def cell(row: dict[str, str], column: ColumnName) -> TableCell:
        figure = row.get(column.name) if column.budget in (None, _BUDGET) else None
        return TableCell(figure or NO_VALUE, data={"": float(figure) if figure else None})

    lines = {}
    for method in (row.name.base for row in board.rows if row.name.base in rows):
        source = ", ".join(filter(None, ["published", rows[method]["backbone"]]))
        columns = map(ColumnName.parse, selection.columns)
        lines[f"{selection.display(method)} ({source})"] = [cell(rows[method], c) for c in columns]
    return lines
