"""What a file must be for its rows to be published, and whether a rerun bears them out."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmark._results import BUILT_IN_METRICS, Record
from benchmark.leaderboard._boards.boards import Board
from benchmark.leaderboard._boards.joining import difference
from benchmark.leaderboard._boards.rows import Row
from benchmark.leaderboard._gate.compare import Comparison, compare
from benchmark.leaderboard._published.rows import published_records, why_apart

SEEDS = 5
_OTHER_MACHINE_FLOOR = 0.03


def _row_problems(row: Row, neighbours: Sequence[Record]) -> Iterator[str]:
    seeds = sorted(record.seed for record in row.done)
    if seeds != list(range(SEEDS)):
        yield f"has the seeds {seeds}, and needs 0 to {SEEDS - 1}"
    if row.is_budgeted and not set(row.budgets) & {s.budget for r in neighbours for s in r.steps}:
        yield "has none of the published rows' budgets"
    if any(each.method == row.first.method for each in neighbours):
        yield "has the name of a published row; give the method its own"
    older = [
        name
        for name, info in row.first.metric_info.items()
        if info.version != BUILT_IN_METRICS.get(name, info).version
    ]
    if older:
        yield f"has another release's definition of {', '.join(older)}; run it again"


def submission_problems(boards: Sequence[Board], file: Path) -> list[str]:
    """The file may lie among the published ones already, and is then not its own rival."""
    published = published_records(without=file)
    problems = []
    for board in boards:
        neighbours = [each for each in published if not difference(board.first, each)]
        if not neighbours:
            problems.append(why_apart(board.first, published))
            continue
        for row in board.measured:
            problems += [f"{board.title}, {row.name}: {p}" for p in _row_problems(row, neighbours)]
    return problems


def against_rerun(claimed: Sequence[Record], rerun: Sequence[Record]) -> Comparison:
    """The gate, on the cells that the rerun has."""
    cells = {(record.title, record.method, record.seed) for record in rerun}
    repeated = [each for each in claimed if (each.title, each.method, each.seed) in cells]
    return compare(repeated, rerun, _OTHER_MACHINE_FLOOR)
