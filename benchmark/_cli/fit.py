"""`fit`: a saved model from one's own labels and answers."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from benchmark._cli.flags import add_project
from benchmark._cli.settings import method_config


def add_flags(command: argparse.ArgumentParser) -> None:
    add_project(command)
    add = command.add_argument
    add("--data-dir", type=Path, metavar="DIR", help="if DIR is the name of a dataset (./data)")
    add("--out", type=Path, metavar="MODEL", help="the model's folder (./model)")
    add("--folds", type=int, metavar="K", help="to measure the task on; 0 for none (5)")
    add("--positive", metavar="CLASS", help="the class for sensitivity and specificity")
    add("--sensitivity", type=float, metavar="P", help="the share of that class to find")
    add("--with-backbone", action="store_true", help="save its weights too, to run offline")
    add("--examples", action="store_true", help="keep the ids and paths of annotated pictures")


def main(
    folder: Path,
    *,
    settings: Sequence[str] = (),
    out: Path = Path("model"),
    data_dir: Path | None = None,
    with_backbone: bool = False,
    **options: Any,
) -> int:
    from benchmark import _model
    from benchmark._annotate import current_quality
    from benchmark._runner import folder_or_dataset

    _model.refuse_to_overwrite(out)
    wished = options.keys() & {each.name for each in fields(_model.Wishes)}
    wishes = _model.Wishes(**{name: options.pop(name) for name in wished})
    source = folder_or_dataset(folder, data_dir=data_dir, cache_dir=options.get("cache_dir"))
    project = _model.Project.open(source, config=method_config(settings), **options)
    model = _model.Model._fit(project, wishes)
    model.save(out)
    print(*_model.task_paragraphs(model._card), sep="\n\n", end="\n\n")
    if with_backbone:  # Afterwards, so that a backbone which cannot be copied loses no fit.
        model.save(out, with_backbone=True)
    print("The concepts, by a fit that has not seen the audit pictures:\n")
    print(current_quality(project).as_text(), end="\n\n")
    print(f"Saved {model._card.method} to {out}. {_model.training_sentence(model._card)}")
    print(f"Its model card is {out / _model.DESCRIPTION}.")
    return 0
