"""How much annotation each row needs to reach a given quality."""

import math
from collections.abc import Sequence

import numpy as np

from benchmark._common import Array
from benchmark.leaderboard._boards.boards import Board
from benchmark.leaderboard._boards.rows import SPENDING_TITLES, Curve
from benchmark.leaderboard._boards.selection import Selection
from benchmark.leaderboard._tables.formats import Heading, Table, TableCell

# The default targets, as shares of the way from the worst point of any curve to the best.
_SHARES = (0.5, 0.75, 0.9)
_LEGEND = (
    "Where the mean curve first reaches the target, interpolated between budgets; in brackets, the "
    "range over the seeds. ≤ means at the first budget already, and > not even at the last."
)


def first_crossing(x: Array, heights: Array, target: float) -> float:
    """The least x at which the line through the points reaches `target`; inf if it never does."""
    reached = np.flatnonzero(heights >= target)
    if not len(reached):
        return math.inf
    segment = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(target, heights[segment], x[segment]))


def _cell(curve: Curve, target: float, sign: int, with_range: bool) -> TableCell:
    def text(amount: float) -> str:
        if math.isinf(amount):
            return f"> {curve.x[-1]:,.0f}"
        return f"≤ {amount:,.0f}" if amount == curve.x[0] else f"{amount:,.0f}"

    needed = first_crossing(curve.x, sign * curve.mean, sign * target)
    by_seed = [first_crossing(curve.x, sign * each, sign * target) for each in curve.by_seed]
    low = min(by_seed)
    high = max(by_seed)
    amounts = {"": needed, "_low": low, "_high": high}
    data: dict[str, object] = {
        key: None if math.isinf(each) else round(each, 1) for key, each in amounts.items()
    }
    data |= {"_text": text(needed)}  # A number alone cannot say "at most" or "more than".
    spread = f"({text(low)} to {text(high)})" if with_range and low < high else ""
    return TableCell(text(needed), spread=spread, data=data)


def _default_targets(curves: Sequence[Curve], sign: int) -> list[float]:
    heights = sign * np.concatenate([curve.mean for curve in curves])
    targets = sign * (heights.min() + np.array(_SHARES) * np.ptp(heights))
    return list(dict.fromkeys(targets.round(3).tolist()))


def labels_needed_table(board: Board, selection: Selection) -> Table | None:
    """None unless a ranked row has a curve of the metric over the budgets."""
    metric = selection.metric()
    unit = selection.x or ("cost" if board.first.protocol.image_cost else "labels")
    info = board.info(metric)
    rows = board.rows if selection.rows else board.ordered(board.main_budget)
    budgeted = [r for r in rows if r.is_budgeted and r.done and r.is_ranked(r.budgets[0])]
    every = {row: row.budget_curve(metric, unit) for row in budgeted}
    curves = {row: curve for row, curve in every.items() if curve and len(curve.x) > 1}
    if not curves or info.higher_is_better is None:
        return None
    sign = 1 if info.higher_is_better else -1
    targets = selection.targets or _default_targets(list(curves.values()), sign)
    headings = [Heading("method", "Method"), Heading("backbone", "Backbone")]
    headings += [Heading(f"{unit}_to_{metric}_{t:g}", f"{info.title} {t:g}") for t in targets]
    lines = [
        [
            TableCell(selection.row_name(row)),
            TableCell(selection.display(row.name.models)),
            *(_cell(curve, target, sign, selection.intervals) for target in targets),
        ]
        for row, curve in curves.items()
    ]
    notes = [f"{SPENDING_TITLES[unit]} needed to reach each {info.title}."]
    return Table(selection.display(board.title), headings, [lines], notes, [_LEGEND])
