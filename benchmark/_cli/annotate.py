"""`annotate`: concept questions about one's own images."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmark import _annotate, _answers, _model
from benchmark._cli.flags import add_project, repeatable
from benchmark._cli.settings import method_config
from benchmark._common import InputError


def add_flags(command: argparse.ArgumentParser) -> None:
    add_project(command)
    add = command.add_argument
    add("--port", type=int, help="on 127.0.0.1 (any free one)")
    add("--no-browser", dest="browser", action="store_false", help="only print the page's address")
    add("--accept-edited", action="store_true", help="keep the answers about edited pictures")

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
    add("--status", action="store_true", help="print the advice and the audit's counts")
    add(
        "--export-labels",
        dest="labels",
        type=Path,
        metavar="DIR",
        help="answers and fill-ins as a dataset",
    )


def main(
    folder: Path,
    *,
    settings: Sequence[str] = (),
    port: int = 0,
    browser: bool = True,
    accept_edited: bool = False,
    export: Path | None = None,
    answered: Path | None = None,
    status: bool = False,
    labels: Path | None = None,
    **options: Any,
) -> int:
    of_rounds = {
        field.name for field in dataclasses.fields(_annotate.RoundSettings)
    } & options.keys()
    rounds = _annotate.RoundSettings(**{name: options.pop(name) for name in of_rounds})
    project = _model.Project.open(folder, config=method_config(settings), **options)
    rounds.names(project.schema)  # Refuses a mistyped --concept.
    if accept_edited:
        print(f"Kept the answers about {project.answers.journal.accept_edits():,} edited pictures.")
    if answered:
        imported = _annotate.import_answers(project.answers, answered)
        print(f"Saved {imported.saved:,} new or corrected answers.", *imported.notes, sep="\n")
    if export:
        count = _annotate.export_questions(project, export, rounds)
        print(f"Wrote {count:,} questions to {export}." if count else "No question is left.")
    if status:
        print(_annotate.current_quality(project).as_text())
    if labels:
        given, filled = _annotate.export_labels(project, labels)
        print(f"Wrote {given:,} given labels and {filled:,} of the model's to {labels}.")
    if answered or export or status or labels:
        return 0
    if project.answers.table.images is None:
        raise InputError(f"{folder}: has embeddings and no pictures to show; use --export")
    guides = _annotate.read_guides(_answers.dataset_folder(folder), project.schema)
    _annotate.serve(_annotate.Session(project, rounds), guides, port, browser)
    return 0
