"""`rounds`: each round's annotated images, for a method that is trained elsewhere."""

import argparse
from pathlib import Path
from typing import Any

from benchmark import _runner
from benchmark._cli.flags import add_sources


def add_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--dataset", required=True, metavar="NAME_OR_PATH")
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder for the tables")
    add("--suite", metavar="NAME", help="take the dataset, seeds and budgets from this suite")
    add("--seeds", type=int, metavar="N", help="as in run (3)")
    add("--budgets", metavar="LIST", help="as in run (40 to 340, in steps of 60)")
    add("--folds", type=int, metavar="K", help="as in run")
    add("--max-images", type=int, metavar="N", help="as in run")
    add_sources(command)


def main(dataset: str, out: Path, **given: Any) -> int:
    options = _runner.resolve_options(**given)
    loaded = _runner.find_dataset(dataset, options).load()
    budgets = _runner.write_rounds(loaded, options.protocol, options.seeds, out)
    print(
        f"Wrote {out}: {options.seeds} seeds at budgets {', '.join(map(str, budgets))}. For each, "
        "fill in a copy of predictions.csv, and give it to `score` with its --seed and --budget."
    )
    return 0
