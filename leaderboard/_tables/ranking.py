"""One ranking across datasets: each method's mean rank, and how far chance could move it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmark._common import Array
from benchmark.leaderboard._boards import wording
from benchmark.leaderboard._boards.boards import Board, rows_across
from benchmark.leaderboard._boards.rows import Row
from benchmark.leaderboard._boards.selection import Selection
from benchmark.leaderboard._boards.statistics import ERROR_RATE, Sample
from benchmark.leaderboard._tables.formats import Heading, Table, TableCell
from benchmark.leaderboard._tables.tables import across_name

_DRAWS = 2_000


@dataclass(frozen=True, eq=False)
class MeanRanks:
    by_dataset: Array
    """(datasets, methods); the others are (methods,)."""
    low: Array
    high: Array
    share_first: Array


def _redrawn(samples: Sequence[Sample], random: np.random.Generator) -> Array:
    """(draws, methods) means that other seeds and test images could have given."""
    resample = random.integers(2**31, size=_DRAWS)  # The same for all methods, as in the records.
    columns = []
    for sample in samples:
        from_seeds = sample.seed_error * random.standard_t(max(len(sample.values) - 1, 1), _DRAWS)
        noise = sample.test_noise
        columns.append(
            sample.mean + from_seeds + (0 if noise is None else noise[resample % len(noise)])
        )
    return np.transpose(columns)


def mean_ranks(samples: Sequence[Sequence[Sample]], higher_is_better: bool) -> MeanRanks:
    """From a sample per dataset and method. Each draw also resamples the datasets."""
    from scipy.stats import rankdata  # Slow to import, and one dataset never needs it.

    random = np.random.default_rng(0)
    sign = -1 if higher_is_better else 1
    by_dataset = rankdata([[sign * each.mean for each in row] for row in samples], axis=1)
    redrawn = np.stack([rankdata(sign * _redrawn(row, random), axis=1) for row in samples])
    datasets = random.integers(len(samples), size=(len(samples), _DRAWS))
    means = redrawn[datasets, np.arange(_DRAWS)].mean(axis=0)
    is_first = means == means.min(axis=1, keepdims=True)
    share_first = (is_first / is_first.sum(axis=1, keepdims=True)).mean(axis=0)
    low, high = np.quantile(means, [ERROR_RATE / 2, 1 - ERROR_RATE / 2], axis=0)
    return MeanRanks(by_dataset, low, high, share_first)


def ranking_table(boards: Sequence[Board], selection: Selection) -> Table | None:
    """None unless two methods are ranked on each of two datasets."""
    metric = selection.metric()
    columns = {board: board.column(metric, board.find_budget(selection.budget)) for board in boards}
    used = [board for board in boards if len(columns[board].ranking) > 1]
    contenders: dict[tuple[str, str, int], dict[Board, Row]] = {}
    absent = []
    for (_, models), rows in rows_across(used).items():
        name = across_name(rows, bool(models), selection)
        ranked = [board for board, row in rows.items() if row in columns[board].ranking]
        if len(ranked) == len(used):
            contenders[name, models, len(contenders)] = rows
        elif ranked:
            absent.append(name)
    if len(used) < 2 or len(contenders) < 2:
        return None
    info = used[0].info(metric)
    samples = [[columns[b].samples[rows[b]] for rows in contenders.values()] for b in used]
    ranks = mean_ranks(samples, bool(info.higher_is_better))
    means = ranks.by_dataset.mean(axis=0)
    names = [name for name, *_ in contenders]

    def line(method: int) -> list[TableCell]:
        mean, low, high, first = (
            float(each[method]) for each in (means, ranks.low, ranks.high, ranks.share_first)
        )
        return [
            TableCell(names[method]),
            TableCell(f"{mean:.2f}", rank=int(mean == means.min()), data={"": mean}),
            TableCell(f"{low:.1f} to {high:.1f}", data={"_low": low, "_high": high}),
            TableCell(f"{first:.0%}", data={"": first}),
            *(TableCell(f"{rank:g}") for rank in ranks.by_dataset[:, method]),
        ]

    titles = [selection.display(board.title) for board in used]
    headings = [Heading("method", "Method"), Heading("mean_rank", "Mean rank ↓")]
    headings += [Heading("mean_rank", "95% interval"), Heading("share_first", "First in")]
    headings += [Heading(f"rank: {title}", title) for title in titles]
    budgets = [f"{title} {columns[b].budget:,}" for title, b in zip(titles, used, strict=True)]
    notes = [f"Ranks by {info.title}. Budgets: {', '.join(budgets)}."]
    if absent:
        notes.append(f"Not ranked on every dataset, so left out: {', '.join(absent)}.")
    if unused := [selection.display(board.title) for board in boards if board not in used]:
        notes.append(f"Fewer than two rows are ranked on {wording.listed(unused, len(unused))}.")
    legend = [
        f"The interval and the share of first places are from {_DRAWS:,} draws of the datasets, "
        "the seeds and the test images."
    ]
    lines = [line(int(method)) for method in np.argsort(means, kind="stable")]
    return Table(f"{len(used)} datasets", headings, [lines], notes, legend)
