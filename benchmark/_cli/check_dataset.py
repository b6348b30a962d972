"""`check-dataset`: health reports."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmark._cli.flags import add_sources
from benchmark._common import InputError


def add_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("datasets", nargs="+", metavar="NAME_OR_PATH")
    add("--suite", metavar="NAME", help="check that they are as this suite has them")
    add("--max-images", type=int, metavar="N", help="a seeded subsample, as in run")
    add("--write", action="store_true", help="save the proposed roles as a dataset.toml to edit")
    add_sources(command)


def _show_proposal(path: Path, write: bool) -> bool:
    """Whether the dataset can be read as it now stands."""
    from benchmark.datasets import read_source

    source = read_source(path)
    proposal = source.proposal
    print("\n  ".join([f"Roles in {source.sheet.path}", *proposal.role_lines()]))
    if not write:
        return True
    print(f"Wrote {proposal.write(source.folder)}.")
    if proposal.doubts:
        print("Edit the lines marked CHECK or CHOOSE, then run check-dataset again.")
    return not proposal.doubts


def main(datasets: Sequence[str], write: bool = False, **places: Any) -> int:
    from benchmark._runner import find_dataset, resolve_options
    from benchmark.datasets import check_health

    options = resolve_options(**places)
    reports = []
    for name in datasets:
        ref = find_dataset(name, options)
        if ref.source is None:
            if not _show_proposal(ref.folder, write):
                continue
        elif write:
            raise InputError(f"{name}: a named dataset needs no dataset.toml; give a folder's path")
        reports.append(check_health(ref.load(), options.cache_dir))
        print(reports[-1])
        if ref.spec and ref.spec.credit:
            print(f"  credit: {ref.spec.credit}")
    for report in reports:
        report.raise_if_refused()
    return 0
