"""The `report` and `compare` commands, with their flags."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmark._common import InputError, write_text


def add_reporting_commands(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    """`command(name, purpose)` makes a subcommand's parser."""
    add = command("report", "rebuild the report from one or more runs").add_argument
    add("runs", type=Path, nargs="+", metavar="DIR")
    add("--out", type=Path, metavar="DIR", help="(the first DIR)")
    add(
        "--metric",
        dest="metrics",
        action="append",
        metavar="FILE",
        help="add a metric from the stored predictions",
    )
    add("--costly-metrics", choices=("last", "every"), help="add those that the run left out")
    add(
        "--snapshot",
        type=Path,
        metavar="FILE.json",
        help="only write a small reference for compare",
    )
    add("--no-figures", dest="figures", action="store_false", help="write tables only")

    add = command("compare", "fail if NEW is worse than OLD").add_argument
    add("old", type=Path, metavar="OLD", help="a run's folder, or a snapshot")
    add("new", type=Path, metavar="NEW")
    add("--floor", type=float, metavar="X", help="the least tolerance, for other machines (0.01)")


def for_terminal(markdown: str) -> str:
    return re.sub(r"\\([^\w\s]|_)", r"\1", markdown)


def _add_metrics(runs: Sequence[Path], metrics: Sequence[str], costly: str) -> None:
    from benchmark._common import exclusive
    from benchmark._results import CellStore, Record, Scorer, read_stored, record_paths

    scorer = Scorer(tuple(e for name in metrics for e in METRICS.resolve_all(name)), costly)
    for run in filter(Path.is_dir, runs):
        with exclusive(run):
            for path in record_paths(run):
                if not scorer.is_complete(record := read_stored(path, Record)):
                    CellStore(path.parent).rescore(record, scorer)


def _report(
    runs: Sequence[Path],
    *,
    out: Path | None = None,
    metrics: Sequence[str] = (),
    costly_metrics: str | None = None,
    snapshot: Path | None = None,
    figures: bool = True,
) -> int:
    from benchmark._results import read_records
    from benchmark.leaderboard import report, snapshot_json

    if metrics or costly_metrics:
        _add_metrics(runs, metrics, costly_metrics or "last")
    if snapshot:
        write_text(snapshot, snapshot_json(read_records(runs)))
    else:
        print(for_terminal(report(runs, out or runs[0], figures=figures)))
    return 0


def _compare(old: Path, new: Path, floor: float | None = None) -> int:
    from benchmark._results import read_records
    from benchmark.leaderboard import FLOOR, compare

    if floor is not None and not 0 <= floor < math.inf:
        raise InputError(f"--floor {floor}: give a number from 0 up")
    comparison = compare(
        read_records([old]), read_records([new]), FLOOR if floor is None else floor
    )
    print(comparison.as_markdown())
    return 0 if comparison.passed else 1


COMMANDS: dict[str, Callable[..., int]] = {"report": _report, "compare": _compare}
