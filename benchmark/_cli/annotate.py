"""`annotate`: concept questions about one's own images."""

import argparse
import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmark import _annotate, _answers, _inputs, _model, datasets
from benchmark._cli.flags import add_project, repeatable
from benchmark._cli.settings import method_config
from benchmark._common import InputError


def add_flags(command: argparse.ArgumentParser) -> None:
    add_project(command)
    add = command.add_argument
    add("--port", type=int, help="on 127.0.0.1 (any free one)")
    add("--no-browser", dest="browser", action="store_false", help="only print the page's address")
    add("--accept-edited", action="store_true", help="keep the answers about edited pictures")
    add(
        "--rename",
        dest="renamings",
        action="append",
        nargs=2,
        metavar=("OLD", "NEW"),
        help="rename or merge a CONCEPT or a CONCEPT=VALUE, with its answers",
    )

    group = command.add_argument_group("rounds")
    add = group.add_argument
    add("--round-size", dest="size", type=int, metavar="N", help="in whole images (40, then 60)")
    repeatable(group, "--concept", "concepts", "NAME", "ask about this one only")
    add("--acquisition", metavar="RULE", help="chooses the questions (the method's own)")
    add("--audit-share", type=float, metavar="P", help="of each round's images (0.2)")
    add("--overlap", type=float, metavar="P", help="of images, for a second person too (0.1)")

    add = command.add_argument_group("without the page").add_argument
    add("--export", type=Path, metavar="FILE.csv", help="write this round's questions")
    add("--import", dest="answered", type=Path, metavar="FILE", help="read answers given elsewhere")
    add("--names", choices=["now", "asked"], help="which names of renumbered pictures it uses")
    add("--status", action="store_true", help="print the advice and the audit's counts")
    add(
        "--export-labels",
        dest="labels",
        type=Path,
        metavar="DIR",
        help="answers and fill-ins as a dataset",
    )


def _fit_command(folder: Path, settings: Sequence[str], options: dict[str, Any]) -> str:
    """The `fit` that saves the model whose quality `annotate` reports."""
    words = ["cbm-benchmark", "fit", str(folder)]
    for name in ("answers", "method", "backbone", "image_text", "cnn", "detector"):
        words += [f"--{name.replace('_', '-')}", str(options[name])] if options.get(name) else []
    return shlex.join([*words, *(word for setting in settings for word in ("--set", setting))])


def main(
    folder: Path,
    *,
    settings: Sequence[str] = (),
    port: int = 0,
    browser: bool = True,
    accept_edited: bool = False,
    renamings: Sequence[tuple[str, str]] = (),
    export: Path | None = None,
    answered: Path | None = None,
    names: "_annotate.Names | None" = None,
    status: bool = False,
    labels: Path | None = None,
    **options: Any,
) -> int:
    of_rounds = {
        field.name for field in dataclasses.fields(_annotate.RoundSettings)
    } & options.keys()
    rounds = _annotate.RoundSettings(**{name: options.pop(name) for name in of_rounds})
    if names and not answered:
        raise InputError("--names says how to read the file of --import; give both")
    for old, new in renamings:
        place = _answers.answers_folder(folder, options.get("answers"))
        table = datasets.load_table(
            folder, Path(options.get("cache_dir") or _inputs.default_cache())
        )
        print(_annotate.rename(folder, _answers.Answers(table, place), old, new))
    if renamings and not (accept_edited or answered or export or status or labels):
        return 0
    fit_command = _fit_command(folder, settings, options)
    project = _model.Project.open(folder, config=method_config(settings), **options)
    rounds.names(project.schema)  # Refuses a mistyped --concept.
    if accept_edited:
        print(f"Kept the answers about {project.answers.journal.accept_edits():,} edited pictures.")
    if answered:
        imported = _annotate.import_answers(project.answers, answered, names)
        print(f"Saved {imported.saved:,} new or corrected answers.", *imported.notes, sep="\n")
    if export:
        count = _annotate.export_questions(project, export, rounds)
        print(f"Wrote {count:,} questions to {export}." if count else "No question is left.")
    if status:
        print(_annotate.current_quality(project, fit_command).as_text())
    if labels:
        given, filled = _annotate.export_labels(project, labels)
        print(f"Wrote {given:,} given labels and {filled:,} of the model's to {labels}.")
    if answered or export or status or labels or renamings:
        return 0
    if project.answers.table.images is None:
        raise InputError(f"{folder}: has embeddings and no pictures to show; use --export")
    _annotate.serve(_annotate.Session(project, rounds, fit_command), port, browser)
    return 0
