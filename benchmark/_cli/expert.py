"""The commands for one's own images: annotate, fit and predict."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmark._common import InputError


def _annotate(
    folder: Path,
    *,
    port: int = 0,
    browser: bool = True,
    export: Path | None = None,
    answered: Path | None = None,
    status: bool = False,
    audit_share: float | None = None,
    **options: Any,
) -> int:
    from benchmark._common import exclusive
    from benchmark._expert import (
        AUDIT_SHARE,
        Desk,
        Project,
        answers_folder,
        current_quality,
        export_questions,
        import_answers,
        serve,
    )

    share = AUDIT_SHARE if audit_share is None else audit_share
    if not 0 <= share <= 0.9:
        raise InputError(f"--audit-share {share}: give a share from 0 to 0.9")
    with exclusive(answers_folder(folder, options.get("answers"))):
        project = Project.open(folder, **options)
        if answered:
            print(f"Saved {import_answers(project, answered):,} new or corrected answers.")
            project = Project.open(folder, **options)  # Answers can move an image into training.
        if export:
            count = export_questions(project, export, share)
            print(f"Wrote {count:,} questions to {export}." if count else "No question is left.")
        if status:
            print(current_quality(project, project.fit(project.labels())).as_text())
        if answered or export or status:
            return 0
        if project.dataset.images is None:
            raise InputError(f"{folder}: has embeddings and no pictures to show; use --export")
        print(f"{len(project.inputs):,} images are encoded.")
        serve(Desk(project, share), port, browser)
    return 0


def _fit(folder: Path, *, out: Path = Path("model"), **options: Any) -> int:
    from benchmark._expert import Model, Project, audit, refuse_to_overwrite

    refuse_to_overwrite(out)
    project = Project.open(folder, **options)
    model = Model._fit(project)
    model.save(out)
    print(audit(project, project.labels(), model._method).as_text())
    print(
        f"Saved {model._card.method}, from {model._card.concept_labels:,} concept labels, to {out}."
    )
    return 0


def _predict(
    model: Path,
    images: Sequence[Path],
    *,
    corrections: Sequence[str] = (),
    out: Path = Path("predictions"),
    device: str = "auto",
    cache_dir: Path | None = None,
) -> int:
    from benchmark._expert import Model
    from benchmark.datasets import read_embeddings

    for correction in corrections:
        if "=" not in correction:
            raise InputError(f"--set {correction}: write CONCEPT=VALUE")
    settled = {name: value for name, _, value in (each.rpartition("=") for each in corrections)}
    stored = len(images) == 1 and images[0].suffix == ".npy"
    inputs = read_embeddings(images[0]) if stored else images
    explanation = Model._load(model)._explain(inputs, settled, device, cache_dir)
    explanation.write(out)
    frame = explanation.as_frame()
    print(
        frame[[name for name in frame.columns if ":" not in name]].to_string(
            index=False, max_rows=40
        )
    )
    print(f"Concepts and contributions: {out / 'predictions.csv'} and {out / 'predictions.html'}")
    return 0


COMMANDS: dict[str, Callable[..., int]] = {"annotate": _annotate, "fit": _fit, "predict": _predict}
