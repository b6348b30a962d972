"""Which part of the results a table or figure shows, and under what names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from benchmark._common import InputError, suggestion
from benchmark.leaderboard._boards.boards import Board, Budget, declared_metrics
from benchmark.leaderboard._boards.rows import SPENDING, Row, Spending

FACTS = ("supervision", *SPENDING[1:], "seeds", "fit_seconds")
"""The columns that describe a row, as opposed to scoring it."""
FIGURES = ("budget", "interventions", "calibration")


@dataclass(frozen=True)
class ColumnName:
    name: str
    """A metric, or one of `FACTS`."""
    budget: Budget | None

    @classmethod
    def parse(cls, text: str) -> "ColumnName":
        """From `NAME` or `NAME@BUDGET`."""
        if parts := re.fullmatch(r"(.+)@([0-9]+|all)", text):
            return cls(parts[1], "all" if parts[2] == "all" else int(parts[2]))
        return cls(text, None)


def _fits(pattern: str, text: str) -> bool:
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text, re.DOTALL) is not None


def matching_rows(pattern: str, rows: Sequence[Row]) -> list[Row]:
    """By the name that tables show. A bare method means its default settings, if a row has them."""
    named = [r for r in rows if _fits(pattern, r.name.method) or _fits(pattern, str(r.name))]
    return named or [row for row in rows if row.name.base == pattern]


def _unknown(kind: str, name: object, choices: Iterable[object]) -> InputError:
    known = dict.fromkeys(map(str, choices))
    return InputError(f"the results have no {kind} {name!r}; {suggestion(str(name), known)}")


class Selection(BaseModel):
    """The flags of `report --export`, and the keys of a block that `report --into` refills."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    show: Literal[
        "scores", "ranking", "labels-needed", "budget", "interventions", "calibration"
    ] = "scores"
    datasets: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()
    among: Literal["all", "models", "rules"] = "all"
    columns: tuple[str, ...] = ()
    budget: Annotated[int, Field(ge=0)] | Literal["all"] | None = None
    names: dict[str, str] = {}
    across: bool = False
    baseline: str = ""
    published: Literal["CLIP", "DINO"] | None = None
    targets: tuple[float, ...] = ()
    x: Spending | None = None
    intervals: bool = True
    notes: bool = True
    caption: str = ""
    label: Annotated[str, Field(pattern=r"^[A-Za-z0-9:._/+-]*$")] = ""

    def metric(self, default: str = "f1_concept") -> str:
        """For what shows a single metric."""
        if len(self.columns) > 1 or (self.columns and self.columns[0] in FACTS):
            raise InputError(f"{self.show} shows one metric, not {', '.join(self.columns)}")
        return self.columns[0] if self.columns else default

    def display(self, name: str) -> str:
        return self.names.get(name, name)

    def row_name(self, row: Row) -> str:
        """Without its models. Marks outlast a new name."""
        name = row.name
        if whole := self.names.get(str(name)) or self.names.get(name.method):
            shown = replace(name, base=whole, settings="")
        else:
            shown = replace(name, base=self.display(name.base))
        return shown.method + row.marks

    def of(self, boards: Sequence[Board]) -> list[Board]:
        """The chosen boards with the chosen rows. A name that matches nothing is an error."""
        chosen: list[Board] = []
        for pattern in self.datasets or ["*"]:
            titled = [board for board in boards if _fits(pattern, board.title)]
            named = titled or [board for board in boards if board.first.dataset.name == pattern]
            if not named:
                raise _unknown("dataset", pattern, (board.title for board in boards))
            chosen += [board for board in named if board not in chosen]
        self._check(chosen)
        if self.among == "models":
            chosen = [board.models_contest for board in chosen]
        elif self.among == "rules":
            chosen = [contest for board in chosen for contest in board.rules_contests]
        narrowed = (board.only(self._rows(board)) for board in chosen)
        if not (shown := [board for board in narrowed if board.rows]):
            raise InputError(f"none of the chosen rows is compared among {self.among}")
        return shown

    def _rows(self, board: Board) -> list[Row]:
        if not self.rows:
            return board.rows
        patterns = [*self.rows, *filter(None, [self.baseline])]
        order = board.ordered(board.find_budget(self.budget))
        return list(dict.fromkeys(row for each in patterns for row in matching_rows(each, order)))

    def _check(self, boards: Sequence[Board]) -> None:
        rows = [row for board in boards for row in board.rows]
        for pattern in filter(None, [*self.rows, self.baseline]):
            if not matching_rows(pattern, rows):
                raise _unknown("row", pattern, (row.name.method for row in rows))
        known = [*FACTS, *declared_metrics(boards)]
        columns = [ColumnName.parse(text) for text in self.columns]
        for column in columns:
            if column.name not in known:
                raise _unknown("column", column.name, known)
        for budget in [self.budget, *(column.budget for column in columns)]:
            if not any(board.has_budget(budget) for board in boards):
                raise _unknown("budget", budget, sorted({b for row in rows for b in row.budgets}))
        nameable = [*known, *self.columns, *(board.title for board in boards)]
        for name in (row.name for row in rows):
            nameable += [str(name), name.method, name.base, name.models]
        for key in self.names:
            if key not in nameable:
                raise _unknown("row, model, dataset or column", key, nameable)
