"""The flags of annotate, fit and predict."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _hardware(add: Any) -> None:
    add("--device", help="for the backbone: cpu, mps or cuda")
    add("--cache-dir", type=Path, metavar="DIR", help="for embeddings")


def _own_data(command: argparse.ArgumentParser) -> Any:
    add = command.add_argument
    add("folder", type=Path, metavar="DIR", help="a table dataset, or its dataset.toml")
    add("--answers", type=Path, metavar="DIR", help="where answers are kept (DIR/cbm-answers)")
    add("--method", metavar="NAME_OR_FILE", help="a built-in method or a plugin (vh-cbm-focus)")
    add(
        "--set",
        dest="settings",
        action="append",
        metavar="KEY=VALUE",
        help="a setting of the method; repeatable",
    )
    add("--backbone", metavar="MODEL", help="(facebook/dinov2-small)")
    add("--cnn", metavar="MODEL", help="for a method that uses one")
    add("--detector", metavar="MODEL", help="for a method that uses one")
    _hardware(add)
    return add


def _annotate(command: argparse.ArgumentParser) -> None:
    add = _own_data(command)
    add("--port", type=int, help="on 127.0.0.1 (any free one)")
    add("--no-browser", dest="browser", action="store_false", help="only print the page's address")
    add(
        "--accept-edited",
        action="store_true",
        help="keep the answers about pictures that were edited since",
    )

    add = command.add_argument_group("rounds").add_argument
    add(
        "--round-size",
        dest="size",
        type=int,
        metavar="N",
        help="in images with every concept (40, then 60)",
    )
    add(
        "--concept",
        dest="concepts",
        action="append",
        metavar="NAME",
        help="ask about this one only; repeatable",
    )
    add("--acquisition", metavar="RULE", help="chooses the questions (the method's own)")
    add("--audit-share", type=float, metavar="P", help="of each round's images (0.2)")
    add(
        "--overlap",
        type=float,
        metavar="P",
        help="of images that a second person is asked about (0.1)",
    )

    add = command.add_argument_group("without the page").add_argument
    add("--export", type=Path, metavar="FILE.csv", help="write this round's questions")
    add(
        "--import",
        dest="answered",
        type=Path,
        metavar="FILE",
        help="read answers: a table, or Label Studio's export",
    )
    add("--status", action="store_true", help="print the advice and the audit's counts")
    add(
        "--export-labels",
        dest="labels",
        type=Path,
        metavar="DIR",
        help="write all answers and the model's fill-ins as a dataset",
    )


def _predict(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, metavar="MODEL")
    add(
        "images",
        type=Path,
        nargs="+",
        metavar="IMAGE",
        help="files, folders, or one .npy of embeddings",
    )
    add(
        "--set",
        dest="corrections",
        action="append",
        metavar="CONCEPT=VALUE",
        help="a correction; repeatable",
    )
    add("--out", type=Path, metavar="DIR", help="for the CSV and the page (./predictions)")
    add("--method", metavar="FILE.py", help="your copy of the model's method plugin")
    add("--backbone", metavar="FILE.py", help="your copy of the model's encoder plugin")
    _hardware(add)


def add_expert_commands(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    """`command(name, purpose)` makes a subcommand's parser."""
    _annotate(command("annotate", "answer concept questions about your own images"))
    add = _own_data(command("fit", "fit and save a model from your labels and answers"))
    add("--out", type=Path, metavar="MODEL", help="the model's folder (./model)")
    _predict(command("predict", "label and explain images with a saved model"))
