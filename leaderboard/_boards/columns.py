"""One metric down all rows at one budget: who is best, and who cannot be told from the best."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

from benchmark._results import MetricInfo
from benchmark.leaderboard._boards.rows import BUDGET_AREA, Row
from benchmark.leaderboard._boards.statistics import (
    Difference,
    Differences,
    Sample,
    Verdict,
    paired_differences,
)
from benchmark.methods import Role

DIGITS = 3
MOST_ROWS_FOR_ALL_PAIRS = 60
"""Pairs grow with the square of the rows."""


@dataclass(frozen=True)
class ColumnEntry:
    sample: Sample
    reason: str
    """Why seeds have no value."""
    seeds_left_out: int
    is_comparable: bool
    """False if the value comes from another definition than the column's."""
    rank: int = 0
    """1 for the best, 2 for the second, otherwise 0."""
    verdict: Verdict | None = None
    """Against the best, for a ranked row that is behind it."""


@dataclass(frozen=True, eq=False)
class Column:
    rows: Sequence[Row]
    metric: str
    info: MetricInfo
    budget: int
    _differences: dict[Row | None, Differences] = field(default_factory=dict, init=False)

    @cached_property
    def samples(self) -> dict[Row, Sample]:
        return {row: row.sample(self.metric, self.budget) for row in self.rows}

    @cached_property
    def rows_by_method(self) -> Counter[str]:
        return Counter(row.name.method for row in self.rows)

    def is_comparable(self, row: Row) -> bool:
        if self.metric == BUDGET_AREA:
            # An area is defined by the budgets that it spans.
            return row.budgets[:1] == [self._usual_first_budget]
        return row.definition(self.metric) in (None, self.info.definition)

    @cached_property
    def _usual_first_budget(self) -> int:
        firsts = [row.budgets[0] for row, sample in self.samples.items() if sample.values]
        return max(sorted(set(firsts)), key=firsts.count, default=0)

    @cached_property
    def tested(self) -> dict[Row, int]:
        """The rows that can be compared, with their places in `differences`."""
        rows = [
            row
            for row, sample in self.samples.items()
            if sample.values and self.is_comparable(row) and row.role != Role.PERSON
        ]
        return {row: place for place, row in enumerate(rows)}

    @cached_property
    def ranking(self) -> list[Row]:
        """The ranked rows, best first."""
        if self.info.higher_is_better is None:
            return []
        rows = [row for row in self.tested if row.is_ranked(self.budget)]
        return sorted(
            rows, key=lambda row: self.samples[row].mean, reverse=self.info.higher_is_better
        )

    @property
    def tests_all_pairs(self) -> bool:
        return len(self.rows) <= MOST_ROWS_FOR_ALL_PAIRS

    def differences(self, only: Row | None = None) -> Differences:
        """Of all pairs of the rows `tested`, or of each of them and `only`."""
        if only not in self._differences:
            test_images = max(self.rows[0].first.dataset.sizes["test"], 1)
            self._differences[only] = paired_differences(
                [self.samples[row] for row in self.tested],
                [self.tested[row] for row in self.ranking],
                grain=1 / test_images if self.info.counts_images else 0.0,
                only=None if only is None else self.tested[only],
            )
        return self._differences[only]

    def difference(self, first: Row, second: Row) -> Difference | None:
        if first not in self.tested or second not in self.tested:
            return None
        if self.tests_all_pairs:
            return self.differences().between(self.tested[first], self.tested[second])
        if first in self.ranking[:1]:
            return -self.differences(first).between(self.tested[second], 0)
        return self.differences(second).between(self.tested[first], 0)

    @cached_property
    def verdicts(self) -> dict[Row, Verdict]:
        """Of each other ranked row against the best."""
        if len(self.ranking) < 2:
            return {}
        best, *others = self.ranking
        if self.tests_all_pairs:
            found = self.differences().verdict[:, self.tested[best]].tolist()
        else:
            found = self.differences(best).verdict[:, 0].tolist()
        return {row: Verdict(found[self.tested[row]]) for row in others}

    def pairs(self) -> list[tuple[Row, Row]]:
        """Those that a report lists: all, or in a long table each row's with the best."""
        if self.tests_all_pairs:
            return list(combinations(self.tested, 2))
        return [(row, best) for best in self.ranking[:1] for row in self.tested if row is not best]

    def _reason(self, row: Row) -> str:
        if not row.done:
            return "failed"
        if len(self.samples[row].values) == len(row.done):
            return ""
        scores = [step.metrics.get(self.metric) for _, step in row.steps(self.budget)]
        reasons = (score.reason for score in scores if score is not None and score.reason)
        return next(reasons, "" if self.samples[row].values else "not computed for this row")

    @cached_property
    def entries(self) -> dict[Row, ColumnEntry]:
        contest = self.ranking if len(self.ranking) > 1 else []
        # By the figures shown, so that two that look equal are marked alike.
        shown = {row: round(self.samples[row].mean, DIGITS) for row in contest}
        podium = list(dict.fromkeys(shown.values()))[:2]
        entries = {}
        for row, sample in self.samples.items():
            rank = podium.index(shown[row]) + 1 if shown.get(row) in podium else 0
            entries[row] = ColumnEntry(
                sample=sample,
                reason=self._reason(row),
                seeds_left_out=len(row.done) - len(sample.values),
                is_comparable=self.is_comparable(row),
                rank=rank,
                verdict=None if rank == 1 else self.verdicts.get(row),
            )
        return entries
