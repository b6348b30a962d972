"""A dataset as tables for a method that is trained elsewhere, with each round's answers."""

from pathlib import Path

import numpy as np

from benchmark._common import Array, InputError, spreadsheet, write_text
from benchmark._protocol import Protocol, simulated_oracle
from benchmark._runner.dataset_ref import annotatable_images
from benchmark._runner.self_reported import prediction_template
from benchmark.datasets import UNKNOWN, ConceptDataset, CroppedImages, ImageFiles


def _image_table(dataset: ConceptDataset) -> str:
    """Without the test images' labels."""
    names = np.array(dataset.classes)[dataset.labels]
    columns: dict[str, list[object]] = {
        "image": list(dataset.ids),
        "split": dataset.split.tolist(),
        "label": np.where(dataset.split == "test", "", names).tolist(),
    }
    images = dataset.images
    files = images.whole if isinstance(images, CroppedImages) else images
    if isinstance(files, ImageFiles):
        columns["path"] = list(map(str, files.paths))
    if isinstance(images, CroppedImages):
        columns |= zip(("left", "top", "right", "bottom"), images.boxes.T.tolist(), strict=True)
    return spreadsheet([list(columns), *map(list, zip(*columns.values(), strict=True))])


def _answer_table(dataset: ConceptDataset, rows: Array) -> str:
    concepts = dataset.schema.concepts
    lines = [["image", "label", *(concept.name for concept in concepts)]]
    for row in rows:
        answers = zip(concepts, dataset.concepts[row], strict=True)
        values = ("" if index == UNKNOWN else concept.values[index] for concept, index in answers)
        lines.append([dataset.ids[row], dataset.classes[dataset.labels[row]], *values])
    return spreadsheet(lines)


def write_rounds(dataset: ConceptDataset, protocol: Protocol, seeds: int, out: Path) -> list[int]:
    """The answers that a run's random annotation gives at each budget. Returns the budgets."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out}: exists already; give --out a new folder")
    if not (annotatable := annotatable_images(dataset)):
        raise InputError(f"{dataset.name}: its training split has no concept labels")
    budgets = protocol.steps(annotatable)
    write_text(out / "predictions.csv", prediction_template(dataset))
    for number, part in enumerate(dataset.parts(), 1):
        folder = out / f"fold-{number}" if dataset.is_cross_validated else out
        write_text(folder / "images.csv", _image_table(part))
        train = part.rows("train")
        for seed in range(seeds):
            order = simulated_oracle(part.concepts[train], part.schema, seed, protocol).order
            for budget in budgets:
                table = _answer_table(part, train[order[:budget]])
                write_text(folder / f"seed-{seed}" / f"budget-{budget}.csv", table)
    return budgets
