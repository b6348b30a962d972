"""The commands for one's own images: annotate, fit and predict."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark._cli.settings import setting_value
from benchmark._common import InputError

if TYPE_CHECKING:
    from benchmark._expert import Project


def _assignments(
    given: Sequence[str], form: str, split: Callable[[str, str], tuple[str, str, str]]
) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in given:
        name, _, value = split(assignment, "=")
        if "=" not in assignment or not name:
            raise InputError(f"--set {assignment}: write {form}=VALUE")
        if values.setdefault(name, value) != value:
            raise InputError(f"--set {name}: is given twice; keep one")
    return values


def _open(folder: Path, *, settings: Sequence[str] = (), **options: Any) -> "Project":
    from benchmark._expert import Project

    given = _assignments(settings, "KEY", str.partition)
    config = {key: setting_value(text) for key, text in given.items()}
    return Project.open(folder, config=config, **options)


def _annotate(
    folder: Path,
    *,
    port: int = 0,
    browser: bool = True,
    accept_edited: bool = False,
    export: Path | None = None,
    answered: Path | None = None,
    status: bool = False,
    labels: Path | None = None,
    **options: Any,
) -> int:
    from benchmark import _expert as expert

    of_rounds = {field.name for field in dataclasses.fields(expert.RoundSettings)} & options.keys()
    rounds = expert.RoundSettings(**{name: options.pop(name) for name in of_rounds})
    project = _open(folder, **options)
    rounds.names(project.schema)  # Refuses a mistyped --concept.
    if accept_edited:
        print(f"Kept the answers about {project.answers.journal.accept_edits():,} edited pictures.")
    if answered:
        imported = expert.import_answers(project.answers, answered)
        print(f"Saved {imported.saved:,} new or corrected answers.", *imported.notes, sep="\n")
    if export:
        count = expert.export_questions(project, export, rounds)
        print(f"Wrote {count:,} questions to {export}." if count else "No question is left.")
    if status:
        print(expert.current_quality(project).as_text())
    if labels:
        given, filled = expert.export_labels(project, labels)
        print(f"Wrote {given:,} given labels and {filled:,} of the model's to {labels}.")
    if answered or export or status or labels:
        return 0
    if project.answers.table.images is None:
        raise InputError(f"{folder}: has embeddings and no pictures to show; use --export")
    guides = expert.read_guides(expert.dataset_folder(folder), project.schema)
    expert.serve(expert.Session(project, rounds), guides, port, browser)
    return 0


def _fit(folder: Path, *, out: Path = Path("model"), **options: Any) -> int:
    from benchmark._expert import Model, current_quality, refuse_to_overwrite

    refuse_to_overwrite(out)
    project = _open(folder, **options)
    model = Model._fit(project)
    model.save(out)
    print(current_quality(project).as_text())
    card = model._card
    print(f"Saved {card.method}, from {card.concept_labels:,} concept labels, to {out}.")
    return 0


def _predict(
    model: Path,
    images: Sequence[Path],
    *,
    corrections: Sequence[str] = (),
    out: Path = Path("predictions"),
    device: str = "auto",
    cache_dir: Path | None = None,
    **plugins: str,
) -> int:
    from benchmark._expert import PAGE, TABLE, Model, refuse_foreign, write_predictions
    from benchmark.datasets import read_embeddings

    known = _assignments(corrections, "CONCEPT", str.rpartition)
    refuse_foreign(out)
    is_array = len(images) == 1 and images[0].suffix.lower() == ".npy"
    inputs = read_embeddings(images[0]) if is_array else images
    explanation = Model._load(model, **plugins)._explain(inputs, known, device, cache_dir)
    frame, earlier = write_predictions(explanation, out)
    shown = [name for name in frame.columns if ":" not in name and name != "most_similar"]
    print(frame[shown].to_string(index=False, max_rows=40, float_format="{:.3f}".format))
    if earlier:
        print(f"The earlier predictions were moved to {earlier}.")
    print(f"Concepts and contributions: {out / TABLE} and {out / PAGE}")
    return 0


COMMANDS: dict[str, Callable[..., int]] = {"annotate": _annotate, "fit": _fit, "predict": _predict}
