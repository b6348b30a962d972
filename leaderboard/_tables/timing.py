"""timing.md: where the time and the memory went."""

from collections.abc import Sequence

from benchmark._common import markdown
from benchmark._results import RunLog, StageTiming
from benchmark.leaderboard._boards.boards import Board
from benchmark.leaderboard._boards.rows import Row
from benchmark.leaderboard._tables.formats import pipe_table

PHASES = ("load", "fit", "predict", "score")
_HIT = "cache hit"


def _stage(stage: StageTiming) -> list[str]:
    return [
        *map(markdown, (stage.dataset, stage.work, stage.model)),
        f"{stage.computed:,} of {stage.total:,}",
        f"{stage.seconds:.1f}",
        f"{stage.computed / stage.seconds:.1f}" if stage.computed else "–",
        _HIT * stage.cache_hit,
    ]


def _cell(row: Row, reused: set[str]) -> list[str]:
    peaks = (
        max(getattr(record, field) or 0 for record in row.done)
        for field in ("peak_memory_mb", "peak_gpu_memory_mb")
    )
    hits = sum(record.key in reused for record in row.done)
    return [
        markdown(row.marked_name),
        markdown(row.name.models),
        str(len(row.budgets)),
        *(f"{row.seconds(phase):.2f}" for phase in PHASES),
        *(f"{peak:,.0f}" if peak else "–" for peak in peaks),
        f"{_HIT} ({hits} of {len(row.done)})" if hits else "",
    ]


def timing_markdown(boards: Sequence[Board], log: RunLog) -> str:
    parts = [
        "# Timing",
        f'"{_HIT}" marks work that the latest run found done. '
        "Its figures are from the run that did it, if that wrote to this folder.",
    ]
    if log.stages:
        header = ["Dataset", "Work", "Model", "Computed", "Encode s", "Per second", "Cache"]
        parts += ["## Encoding and detection", pipe_table(header, map(_stage, log.stages))]
    header = ["Method", "Backbone", "Steps", *(f"{phase.title()} s" for phase in PHASES)]
    for board in boards:
        rows = (
            _cell(r, set(log.reused))
            for r in board.measured
            if r.done and not r.first.self_reported
        )
        table = pipe_table([*header, "Peak MB", "Peak GPU MB", "Cache"], rows)
        parts += [f"## {markdown(board.title)}", table]
    parts.append(
        "Times are for one cell with all its budget steps, as means over seeds. Memory is the "
        "peak of the whole worker process, with its libraries."
    )
    return "\n\n".join(parts) + "\n"
