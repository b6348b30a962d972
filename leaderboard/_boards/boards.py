"""Records grouped for comparison: a board per dataset, with a row per setup."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from benchmark._results import BUILT_IN_METRICS, MetricInfo, Record, Score, Step
from benchmark.leaderboard._boards.columns import Column
from benchmark.leaderboard._boards.joining import comparable_groups
from benchmark.leaderboard._boards.naming import RowName, name_rows
from benchmark.leaderboard._boards.rows import BUDGET_AREA, Row, newest_metrics
from benchmark.methods import Role

_SECOND_ANNOTATOR = "second annotator"
_AREA = MetricInfo(
    title="F1(C) area",
    higher_is_better=True,
    description="Mean concept F1 over the budgets up to this one.",
    tables=("concept_quality",),
)
Budget = int | Literal["all"]
_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _second_annotator(record: Record) -> list[Row]:
    """A row for how well a second person agrees with the test labels, if the dataset has one."""
    agreement = dict(record.dataset.second_annotator)
    if not agreement:
        return []
    images = agreement.pop("images", 0)
    scores = {metric: Score(value=value) for metric, value in agreement.items()}
    stand_in = Record(
        dataset=record.dataset,
        method=_SECOND_ANNOTATOR,
        role=Role.PERSON,
        backbone="",
        seed=0,
        supervision="full",
        setup_hash="",
        steps=[Step(budget=0, metrics=scores)],
    )
    return [Row([stand_in], RowName(_SECOND_ANNOTATOR, "", f"{images:,.0f} images", ("ceiling",)))]


@dataclass(frozen=True, eq=False)
class Board:
    """Rows on the same ids, split and labels. No value is compared with another board's."""

    title: str
    rows: list[Row]
    """The second annotator's is among them, if the dataset has one."""
    first: Record
    """Any record, for what all share: the dataset and the protocol's prices."""
    whole: "Board | None" = None
    """If only some rows are shown, the board on which they are ranked and tested."""
    _columns: dict[tuple[str, int], Column] = field(default_factory=dict, init=False, repr=False)

    @property
    def measured(self) -> list[Row]:
        """The rows that come from records."""
        return [row for row in self.rows if row.role != Role.PERSON]

    def only(self, rows: Iterable[Row]) -> "Board":
        """These rows, with the ranks and verdicts that they have among all."""
        kept = list(rows)
        return (
            self if kept == self.rows else Board(self.title, kept, self.first, self.whole or self)
        )

    @cached_property
    def models_contest(self) -> "Board":
        """The rows that choose no questions, ranked among themselves: only their models differ."""
        return Board(self.title, [row for row in self.rows if not row.is_active], self.first)

    @cached_property
    def rules_contests(self) -> list["Board"]:
        """For each model that ran with several acquisition rules, its rows among themselves."""
        by_model = grouped((row for row in self.rows if row.is_budgeted), lambda row: row.model)
        rivals = {
            model: rows
            for model, rows in by_model.items()
            if len({row.first.acquisition for row in rows}) > 1
        }
        backbones = {models for *_, models in rivals}
        contests = []
        for (family, settings, models), rows in rivals.items():
            name = ", ".join(filter(None, [family, settings, models * (len(backbones) > 1)]))
            contests.append(Board(f"{self.title}: {name}", rows, self.first))
        return contests

    @cached_property
    def budgets(self) -> list[int]:
        budgeted = {budget for row in self.rows if row.is_budgeted for budget in row.budgets}
        return sorted(budgeted) or [0]

    @cached_property
    def main_budget(self) -> int:
        """The largest of the budgets that the most rows have."""

        def support(budget: int) -> tuple[int, int, int]:
            rows = [row for row in self.rows if row.is_budgeted and budget in row.budgets]
            return len(rows), sum(not row.first.self_reported for row in rows), budget

        return max(self.budgets, key=support)

    def find_budget(self, wanted: Budget | None) -> int:
        """The board's number for a budget. One that it lacks ranks nothing that needs labels."""
        if wanted == "all":
            return self.first.dataset.sizes["train"]
        return self.main_budget if wanted is None else wanted

    def has_budget(self, wanted: Budget | None) -> bool:
        return wanted is None or any(self.find_budget(wanted) in row.budgets for row in self.rows)

    @cached_property
    def metrics(self) -> dict[str, MetricInfo]:
        """Those that its rows were scored with, each in its newest definition."""
        newest = newest_metrics(record for row in self.rows for record in row.done)
        steps = [step for row in self.rows for record in row.done for step in record.steps]
        shown = {
            name: info
            for name, info in newest.items()
            if not info.is_optional or any(step.value(name) is not None for step in steps)
        }
        return shown | {BUDGET_AREA: _AREA}

    def info(self, metric: str) -> MetricInfo:
        title = BUILT_IN_METRICS[metric].title if metric in BUILT_IN_METRICS else metric
        return (self.whole or self).metrics.get(metric) or MetricInfo(
            title=title, higher_is_better=None
        )

    def column(self, metric: str, budget: int) -> Column:
        if self.whole is not None:
            return self.whole.column(metric, budget)
        if (metric, budget) not in self._columns:
            self._columns[metric, budget] = Column(self.rows, metric, self.info(metric), budget)
        return self._columns[metric, budget]

    def blocks(self, budget: int) -> list[list[Row]]:
        """All rows in a table's order: ranked rows by supervision, then the others."""
        quality = self.column("f1_concept", budget).samples

        def block(row: Row) -> tuple[bool, int]:
            if row.is_ranked(budget):
                return False, 1 + (row.first.supervision == "none")
            return True, row.is_control

        def order(row: Row) -> tuple[Any, ...]:
            return block(row), -np.nan_to_num(quality[row].mean), str(row.name)

        return list(grouped(sorted(self.rows, key=order), block).values())

    def ordered(self, budget: int) -> list[Row]:
        return [row for block in self.blocks(budget) for row in block]


def _with_budgets_together(records: Sequence[Record]) -> list[Record]:
    """`score` stores a cell for each budget. Those of one name and seed are one curve."""

    def row(record: Record) -> tuple[str, str, str, bool]:
        return record.method, record.backbone, record.dataset.data_hash, record.is_published

    def is_single(record: Record) -> bool:
        is_scored = record.supervision == "budget" and not record.acquisition
        return is_scored and len(record.steps) == 1 and not record.is_outdated

    together = [record for record in records if not is_single(record)]
    for own in grouped(filter(is_single, records), row).values():
        setup_hash = min(record.setup_hash for record in own)
        for cells in grouped(own, lambda record: record.seed).values():
            steps = sorted((cell.steps[0] for cell in cells), key=lambda step: step.budget)
            together.append(cells[-1].model_copy(update={"steps": steps, "setup_hash": setup_hash}))
    return together


def make_rows(records: Sequence[Record]) -> list[Row]:
    by_seed = sorted(_with_budgets_together(records), key=lambda record: record.seed)
    setups = list(grouped(by_seed, lambda record: record.setup_hash).values())
    names = name_rows([max(setup, key=lambda record: len(record.steps)) for setup in setups])
    return sorted(map(Row, setups, names), key=lambda row: str(row.name))


def make_boards(records: Sequence[Record]) -> list[Board]:
    groups = comparable_groups(records)
    namesakes = Counter(group[0].title for group in groups)
    boards = []
    for group in groups:
        title, data = group[0].title, group[0].dataset
        if namesakes[title] > 1:
            hashes = data.data_hash, data.split_hash, data.scoring_hash
            title += f" [{''.join(each[:4] for each in hashes)}]"
        newest = max(group, key=lambda record: record.finished)
        boards.append(Board(title, [*_second_annotator(newest), *make_rows(group)], newest))
    return sorted(boards, key=lambda board: board.title)


def declared_metrics(boards: Iterable[Board]) -> dict[str, MetricInfo]:
    """The built-ins, and then all others that these boards have."""
    stored = {name: info for board in boards for name, info in board.metrics.items()}
    return BUILT_IN_METRICS | {k: v for k, v in stored.items() if k not in BUILT_IN_METRICS}


def metrics_in(table: str, boards: Sequence[Board]) -> tuple[str, ...]:
    """Without the optional ones that none of the boards has."""
    return tuple(
        name
        for name, info in declared_metrics(boards).items()
        if table in info.tables and (not info.is_optional or any(name in b.metrics for b in boards))
    )


def rows_across(boards: Sequence[Board]) -> dict[tuple[str, str], dict[Board, Row]]:
    """One method's rows on all boards, by its name and, if a board has it twice, its models."""
    repeated = set()
    for board in boards:
        counts = Counter(row.name.method for row in board.rows)
        repeated |= {method for method, count in counts.items() if count > 1}
    across: dict[tuple[str, str], dict[Board, Row]] = defaultdict(dict)
    for board in boards:
        for row in board.rows:
            models = row.name.models if row.name.method in repeated else ""
            across[row.name.method, models][board] = row
    return dict(across)


def file_stem(board: Board, number: int) -> str:
    return f"{number}-{re.sub(r'[^a-z0-9]+', '-', board.first.dataset.name.lower())[:40]}"
