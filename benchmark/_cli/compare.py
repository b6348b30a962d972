"""`compare`: the regression gate."""

import argparse
import math
from pathlib import Path

from benchmark._common import InputError


def add_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("old", type=Path, metavar="OLD", help="a run's folder, or a snapshot")
    add("new", type=Path, metavar="NEW")
    add("--floor", type=float, metavar="X", help="the least tolerance, for other machines (0.01)")


def main(old: Path, new: Path, floor: float | None = None) -> int:
    from benchmark._results import read_records, read_run_log
    from benchmark.leaderboard import FLOOR, compare

    if floor is not None and not 0 <= floor < math.inf:
        raise InputError(f"--floor {floor}: give a number from 0 up")
    comparison = compare(
        read_records([old]),
        read_records([new]),
        FLOOR if floor is None else floor,
        read_run_log(new).failures,
    )
    print(comparison.as_markdown())
    return 0 if comparison.passed else 1
