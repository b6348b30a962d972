"""`score`: predictions from another framework, as a row."""

import argparse
from pathlib import Path
from typing import Any

from benchmark import _runner
from benchmark._cli.flags import add_places
from benchmark._common import InputError, for_terminal, write_text


def add_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", type=Path, help="CSV with image, label and a column per activation")
    add("--dataset", required=True, metavar="NAME_OR_PATH")
    add("--template", action="store_true", help="write FILE with the test ids and empty columns")
    add("--values", choices=("probabilities", "scores"), help="in the columns (probabilities)")
    add("--name", help="the row's method (the file's name)")
    add("--backbone", help="the row's backbone")
    add("--supervision", choices=("none", "budget", "full"), help="(budget with --budget, or full)")
    add("--budget", type=int, metavar="N", help="concept labels used, in fully annotated images")
    add("--seed", type=int, metavar="N", help="files of one name and other seeds form one row (0)")
    add("--suite", metavar="NAME", help="take the dataset as this suite has it")
    add("--folds", type=int, metavar="K", help="as in run")
    add("--positive", metavar="CLASS", help="as in run")
    add("--max-images", type=int, metavar="N", help="as in the run to compare with")
    add_places(command)


def main(
    file: Path,
    dataset: str,
    *,
    template: bool = False,
    values: str = "probabilities",
    name: str | None = None,
    backbone: str = "unstated",
    supervision: Any = None,
    budget: int | None = None,
    seed: int = 0,
    **places: Any,
) -> int:
    from benchmark._results import output_folder
    from benchmark.leaderboard import REPORT_FILES, report

    options = _runner.resolve_options(**places)
    ref = _runner.find_dataset(dataset, options)
    loaded = ref.load()
    if not len(loaded.scored_rows):
        raise InputError(f"{dataset}: has no test split to score on")
    if template:
        if file.exists():
            raise InputError(f"{file}: exists already; name a new file for the template")
        write_text(file, _runner.prediction_template(loaded))
        return 0
    # Without a statement of its labels, a row stays outside the ranking.
    supervision = supervision or {None: "full", 0: "none"}.get(budget, "budget")
    if budget is None:
        budget = len(loaded.rows("train")) if supervision == "full" else 0
    if budget > (train := len(loaded.rows("train"))):
        raise InputError(f"--budget {budget}: counts images, and {dataset} has {train} to train on")
    if budget < 0 or (budget == 0) != (supervision == "none"):
        raise InputError(f"--supervision {supervision} does not go with --budget {budget}")
    arrays = _runner.read_predictions(file, loaded, values == "probabilities")
    with output_folder(options.out, REPORT_FILES):
        _runner.add_self_reported(
            options.out,
            loaded,
            ref.spec,
            arrays,
            method=name or file.stem,
            backbone=backbone,
            supervision=supervision,
            budget=budget,
            seed=seed,
        )
        print(for_terminal(report([options.out], options.out)))
    return 0
