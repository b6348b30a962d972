"""The commands' flags. A flag that is not given is left out, so defaults live in one place."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

import benchmark
from benchmark._cli.expert_parser import add_expert_commands
from benchmark._cli.reporting import add_reporting_commands


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a similar flag is added.
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see `{self.prog} --help`\n")


def _sources(add: Any) -> None:
    add("--data-dir", type=Path, metavar="DIR", help="holds a folder per dataset (./data)")
    add("--cache-dir", type=Path, metavar="DIR", help="for embeddings (the user's cache folder)")


def _places(add: Any) -> None:
    _sources(add)
    add("--out", type=Path, metavar="DIR", help="for records and the report (./results)")


def _run(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("what to run").add_argument
    add("--all", action="store_true", help="every method on every dataset that is found")
    add("--quick", action="store_true", help="a small table: one backbone, one seed, 400 images")
    add("--dataset", dest="datasets", action="append", metavar="NAME_OR_PATH", help="repeatable")
    add(
        "--method",
        dest="methods",
        action="append",
        metavar="NAME_OR_FILE[/RULE]",
        help="repeatable",
    )
    add(
        "--backbone",
        dest="backbones",
        action="append",
        metavar="MODEL",
        help="for methods on embeddings; repeatable",
    )
    add("--seeds", type=int, metavar="N", help="how many (3)")
    add("--rounds", type=int, metavar="N", help="rounds of 60 images after the first 40 (5)")
    add("--budgets", metavar="LIST", help="in images, such as 10,20,50,all; replaces --rounds")
    add("--image-cost", type=float, metavar="X", help="of opening an image, in answers (0)")
    add("--annotator", choices=("first", "second"), help="whose mistakes the expert makes (first)")
    add(
        "--interventions",
        metavar="LIST",
        help="policies besides random and uncertain: ectp,coop,greedy,erring or all",
    )
    add("--intervention-error", type=float, metavar="P", help="of the erring expert (0.1)")
    add("--max-images", type=int, metavar="N", help="a seeded subsample of each dataset")
    add("--validation", action="store_true", help="score on the validation split, for tuning")
    add("--annotation-noise", type=float, metavar="P", help="the share of wrong expert labels (0)")
    add("--acquisition", metavar="NAME_OR_FILE", help="replaces the budgeted methods' own rules")
    add(
        "--metric",
        dest="metrics",
        action="append",
        metavar="FILE",
        help="a metric plugin; repeatable",
    )
    add("--costly-metrics", choices=("last", "every", "never"), help="at which budgets (last)")
    add(
        "--set",
        dest="settings",
        action="append",
        metavar="METHOD.KEY=VALUE",
        help="a method's setting; repeatable",
    )
    add(
        "--sweep",
        action="append",
        metavar="METHOD.KEY=V1,V2",
        help="a row for each value; several make a grid",
    )
    add("--select", metavar="METRIC", help="keep only each sweep's best on the validation split")
    add("--config", type=Path, metavar="FILE.toml", help="options, and a table for each method")
    add("--dry-run", action="store_true", help="print the cells, downloads and what is missing")

    add = command.add_argument_group("models").add_argument
    add("--preset", choices=("light", "paper"), help="for a laptop, or for a GPU (light)")
    for role in ("image-text", "self-supervised", "cnn", "detector"):
        add(f"--{role}", metavar="MODEL", help=f"replaces the preset's {role} model")
    add("--detector-size", type=int, metavar="PIXELS", help="the side that the detector sees")
    add("--detector-images", type=int, metavar="N", help="the most training images that it sees")
    add("--class-concepts", type=Path, metavar="FILE.json", help="its concept list for each class")

    add = command.add_argument_group("files").add_argument
    _places(add)
    add("--download", action="store_true", help="fetch the missing datasets that can be fetched")
    add("--fresh", action="store_true", help="run finished cells again, and check the cache")
    add("--no-figures", dest="figures", action="store_false", help="write tables only")

    add = command.add_argument_group("hardware").add_argument
    add(
        "--devices",
        type=lambda text: text.split(","),
        metavar="LIST",
        help="cpu, mps, or GPUs such as 0,1 (the first GPU, or else the CPU)",
    )
    add("--precision", choices=("auto", "fp32", "bf16", "int8"), help="of frozen models (auto)")
    add("--batch-size", type=int, metavar="N", help="pictures in one pass of a frozen model")
    add("--jobs", type=int, metavar="N", help="workers (one per GPU or core); 0 for none")
    add("--threads", type=int, metavar="N", help="for each cell (1)")
    add("--timeout", type=float, metavar="SECONDS", help="for each cell")
    add("--executor", choices=("local", "ray"), help="(local)")
    add("--ray-address", metavar="HOST:PORT", help="of the cluster's head")
    add("--gpus-per-cell", type=float, metavar="N", help="on Ray; may be a fraction (0)")


def _score(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", type=Path, help="CSV with image, label and a column per activation")
    add("--dataset", required=True, metavar="NAME_OR_PATH")
    add("--template", action="store_true", help="write FILE with the test ids and empty columns")
    add(
        "--values",
        choices=("probabilities", "scores"),
        help="what the columns hold (probabilities)",
    )
    add("--name", help="the row's method (the file's name)")
    add("--backbone", help="the row's backbone")
    add(
        "--supervision",
        choices=("none", "budget", "full"),
        help="(budget with --budget, else full)",
    )
    add("--budget", type=int, metavar="N", help="concept labels used, in fully annotated images")
    add("--seed", type=int, metavar="N", help="files of one name and other seeds form one row (0)")
    add("--max-images", type=int, metavar="N", help="as in the run to compare with")
    _places(add)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cbm-benchmark", description="Benchmark concept bottleneck models.")
    parser.add_argument("--version", action="version", version=benchmark.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")

    _run(command("run", "run methods on datasets, and write the report"))
    command("list", "list the datasets, methods and other plugins")

    add_reporting_commands(command)
    add = command("check-dataset", "read datasets, and print their health reports").add_argument
    add("datasets", nargs="+", metavar="NAME_OR_PATH")
    add("--max-images", type=int, metavar="N", help="a seeded subsample, as in run")
    _sources(add)

    add = command("check-plugin", "test a plugin against the contract").add_argument
    add("plugin", metavar="FILE.py")
    _sources(add)

    _score(command("score", "add predictions from elsewhere to a leaderboard"))
    add_expert_commands(command)
    return parser
