"""`check-dataset`: health reports."""

import argparse
from collections.abc import Sequence
from typing import Any

from benchmark._cli.flags import add_sources


def add_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("datasets", nargs="+", metavar="NAME_OR_PATH")
    add("--max-images", type=int, metavar="N", help="a seeded subsample, as in run")
    add_sources(command)


def main(datasets: Sequence[str], **places: Any) -> int:
    from benchmark._runner import find_dataset, resolve_options
    from benchmark.datasets import check_health

    options = resolve_options(**places)
    reports = []
    for name in datasets:
        ref = find_dataset(name, options)
        reports.append(check_health(ref.load(), options.cache_dir))
        print(reports[-1])
        if ref.spec and ref.spec.credit:
            print(f"  credit: {ref.spec.credit}")
    for report in reports:
        report.raise_if_refused()
    return 0
