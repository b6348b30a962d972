"""`fit`: a saved model from one's own labels and answers."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmark._cli.flags import add_project
from benchmark._cli.settings import method_config


def add_flags(command: argparse.ArgumentParser) -> None:
    add_project(command)
    command.add_argument("--out", type=Path, metavar="MODEL", help="the model's folder (./model)")
    command.add_argument(
        "--examples", action="store_true", help="keep the ids and paths of annotated pictures"
    )


def main(
    folder: Path,
    *,
    settings: Sequence[str] = (),
    out: Path = Path("model"),
    examples: bool = False,
    **options: Any,
) -> int:
    from benchmark._annotate import current_quality
    from benchmark._model import Model, Project, refuse_to_overwrite

    refuse_to_overwrite(out)
    project = Project.open(folder, config=method_config(settings), **options)
    model = Model._fit(project, examples)
    model.save(out)
    print(current_quality(project).as_text())
    card = model._card
    print(f"Saved {card.method}, from {card.concept_labels:,} concept labels, to {out}.")
    return 0
