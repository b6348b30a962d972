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
    add("--backbone", metavar="MODEL", help="(facebook/dinov2-small)")
    add("--method", metavar="NAME_OR_FILE", help="a built-in method or a plugin (vh-cbm-plus)")
    _hardware(add)
    return add


def add_expert_commands(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    """`command(name, purpose)` makes a subcommand's parser."""
    add = _own_data(command("annotate", "answer concept questions about your own images"))
    add("--port", type=int, help="on 127.0.0.1 (any free one)")
    add("--no-browser", dest="browser", action="store_false", help="only print the page's address")
    add("--export", type=Path, metavar="FILE.csv", help="write this round's questions, and stop")
    add("--import", dest="answered", type=Path, metavar="FILE.csv", help="read answers, and stop")
    add("--status", action="store_true", help="print the audit's quality estimates, and stop")
    add("--audit-share", type=float, metavar="P", help="of each round's images (0.2)")

    add = _own_data(command("fit", "fit and save a model from your labels and answers"))
    add("--out", type=Path, metavar="MODEL", help="the model's folder (./model)")

    add = command("predict", "label and explain images with a saved model").add_argument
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
    _hardware(add)
