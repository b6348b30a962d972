"""`run`: methods on datasets, and the report."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmark import _runner
from benchmark._cli.flags import add_places, repeatable
from benchmark._cli.settings import method_tables, setting_value, sweep_values
from benchmark._common import for_terminal


def add_flags(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("what to run")
    add = group.add_argument
    add("--all", action="store_true", help="every method on every dataset that is found")
    add("--quick", action="store_true", help="a small table: one backbone, one seed, 400 images")
    add("--suite", metavar="NAME", help="core or paper: fixed datasets, budgets, seeds and models")
    repeatable(group, "--dataset", "datasets", "NAME_OR_PATH")
    repeatable(group, "--method", "methods", "NAME_OR_FILE[/RULE]")
    repeatable(group, "--backbone", "backbones", "MODEL", "for methods on embeddings")
    add("--seeds", type=int, metavar="N", help="how many (3)")
    add("--rounds", type=int, metavar="N", help="rounds of 60 images after the first 40 (5)")
    add("--budgets", metavar="LIST", help="in images, such as 10,20,50,all; replaces --rounds")
    add("--image-cost", type=float, metavar="X", help="of opening an image, in answers (0)")
    add("--annotator", choices=("first", "second"), help="whose mistakes the expert makes (first)")
    add("--interventions", metavar="LIST", help="further policies: ectp,coop,greedy,erring or all")
    add("--intervention-error", type=float, metavar="P", help="of the erring expert (0.1)")
    add("--max-images", type=int, metavar="N", help="a seeded subsample of each dataset")
    add("--validation", action="store_true", help="score on the validation split, for tuning")
    add("--folds", type=int, metavar="K", help="cross-validate, so that every image is tested")
    add("--positive", metavar="CLASS", help="the class for sensitivity and specificity")
    add("--annotation-noise", type=float, metavar="P", help="the share of wrong expert labels (0)")
    add("--acquisition", metavar="NAME_OR_FILE", help="replaces the budgeted methods' own rules")
    repeatable(group, "--metric", "metrics", "FILE", "a metric plugin")
    add("--costly-metrics", choices=("last", "every", "never"), help="at which budgets (last)")
    repeatable(group, "--set", "settings", "METHOD.KEY=VALUE", "a method's setting")
    repeatable(group, "--sweep", "sweep", "METHOD.KEY=V1,V2", "a row for each value")
    add("--select", metavar="METRIC", help="keep only each sweep's best on the validation split")
    add("--config", type=Path, metavar="FILE.toml", help="options, and a table for each method")
    add("--dry-run", action="store_true", help="print the cells, time, memory, disk and downloads")

    add = command.add_argument_group("harder tracks").add_argument
    add("--shift", metavar="CONCEPT[=VALUE]", help="make it go with the class in training")
    add("--shift-strength", type=float, metavar="P", help="the share in which it does (0.9)")
    add("--withhold", metavar="N|LIST", help="hide so many concepts, or these, from every method")
    add("--withhold-seed", type=int, metavar="N", help="picks the N concepts (0)")
    add("--label-noise", type=float, metavar="P", help="the share of wrong task labels (0)")

    add = command.add_argument_group("models").add_argument
    add("--preset", choices=("light", "paper"), help="for a laptop, or for a GPU (light)")
    for role in ("image-text", "self-supervised", "cnn", "detector"):
        add(f"--{role}", metavar="MODEL", help=f"replaces the preset's {role} model")
    add("--detector-size", type=int, metavar="PIXELS", help="the side that the detector sees")
    add("--detector-images", type=int, metavar="N", help="the most training images that it sees")
    add("--class-concepts", type=Path, metavar="FILE.json", help="its concept list for each class")

    group = command.add_argument_group("files")
    add_places(group)
    add = group.add_argument
    add("--download", action="store_true", help="fetch the missing datasets that can be fetched")
    add("--fresh", action="store_true", help="run finished cells again, and check the cache")
    add("--pictures", action="store_true", help="show a few test pictures and their heat maps")
    add("--no-figures", dest="figures", action="store_false", help="write tables only")

    add = command.add_argument_group("hardware").add_argument
    add("--devices", metavar="LIST", help="cpu, mps, or GPUs such as 0,1 (the first GPU, or cpu)")
    add("--precision", choices=("auto", "fp32", "bf16", "int8"), help="of frozen models (auto)")
    add("--batch-size", type=int, metavar="N", help="pictures in one pass of a frozen model")
    add("--jobs", type=int, metavar="N", help="workers (one per core, up to 8); 0 for none")
    add("--threads", type=int, metavar="N", help="for each cell (1)")
    add("--timeout", type=float, metavar="SECONDS", help="for each cell")
    add("--executor", choices=("local", "ray"), help="(local)")
    add("--ray-address", metavar="HOST:PORT", help="of the cluster's head")
    add(
        "--gpus-per-cell",
        type=float,
        metavar="N",
        help="on Ray, for work that uses one (1, if any)",
    )


def main(
    *, dry_run: bool = False, settings: Sequence[str] = (), sweep: Sequence[str] = (), **given: Any
) -> int:
    if settings:
        given["settings"] = method_tables("--set", settings, setting_value)
    if sweep:
        given["sweep"] = method_tables("--sweep", sweep, sweep_values)
    options = _runner.experiment_options(**given)
    if dry_run:
        print(_runner.describe_run(options))
        return 0
    outcome = _runner.execute(options, _show_interim)
    print(for_terminal(outcome.leaderboard))
    print(f"The whole report: {options.out / 'index.html'}", file=sys.stderr)
    if any(failure.bad_input for failure in outcome.failures):
        return 2
    return 1 if outcome.failures else 0


def _show_interim(tables: str) -> None:
    print(f"So far:\n\n{for_terminal(tables)}", file=sys.stderr)
