"""Every image's concepts, from people where they answered and from the model elsewhere."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd

from benchmark._common import Array, InputError, atomic_folder, refuse_unless_empty, write_text
from benchmark._model import Project, table_text, value_probabilities
from benchmark.datasets import (
    PICTURE_HASH,
    PROBABILITY,
    SOURCE,
    UNKNOWN,
    ConceptDataset,
    ImageFiles,
)

_OWN_COLUMNS = ("image", "label", "split", "group")


def export_labels(project: Project, folder: Path) -> tuple[int, int]:
    """Write a table dataset. Returns how many labels were given, and how many the model made."""
    refuse_unless_empty(folder)
    snapshot = project.answers.snapshot()
    dataset = snapshot.dataset
    schema = project.schema
    method = project.fit(snapshot)
    if method is None:
        raise InputError(f"{dataset.name}: no training image has a concept label; answer first")
    given = dataset.concepts != UNKNOWN
    filled_in = ~given & snapshot.taught
    values = dataset.concepts.copy()
    chances = np.empty(given.shape)
    for rows, inputs in project.inputs_by_split(dataset):
        prediction = project.predict(method, inputs)
        guessed = schema.most_probable(prediction.decisions(schema))
        values[rows] = np.where(filled_in[rows], guessed, values[rows])
        chances[rows] = value_probabilities(schema, prediction, values[rows])
    chances[:, ~snapshot.taught] = np.nan
    sources = np.select([snapshot.from_people, given, filled_in], ["person", "table", "model"], "")
    pattern, images = _image_cells(dataset)
    frame = _frame(dataset, images, values, sources, chances)
    if hashes := project.answers.journal.pictures.digests(dataset.ids):
        frame[PICTURE_HASH] = list(hashes.values())
    with atomic_folder(folder) as scratch:
        write_text(scratch / "labels.csv", table_text(frame))
        write_text(scratch / "dataset.toml", _description(dataset, pattern))
        if dataset.embeddings is not None:
            np.save(scratch / "embeddings.npy", dataset.embeddings)
    return int(given.sum()), int(filled_in.sum())


def _column(concept: str) -> str:
    return f"value:{concept}" if concept.casefold() in _OWN_COLUMNS else concept


def _frame(
    dataset: ConceptDataset, images: list[str], values: Array, sources: Array, chances: Array
) -> pd.DataFrame:
    labels = np.array(dataset.classes)[dataset.labels]
    columns = {"image": images, "label": labels, "split": dataset.split}
    if dataset.groups is not None:
        columns["group"] = dataset.groups
    for column, concept in enumerate(dataset.schema.concepts):
        columns[_column(concept.name)] = np.array([*concept.values, ""])[values[:, column]]
        columns[SOURCE + concept.name] = sources[:, column]
        columns[PROBABILITY + concept.name] = chances[:, column]
    return pd.DataFrame(columns)


def _image_cells(dataset: ConceptDataset) -> tuple[str, list[str]]:
    """The `images` pattern and the `image` column, which keeps the ids if one pattern fits all."""
    if not isinstance(dataset.images, ImageFiles):
        return "{}", list(dataset.ids)
    paths = [Path(os.path.abspath(path)).as_posix() for path in dataset.images.paths]  # noqa: PTH100
    before, _, after = paths[0].rpartition(dataset.ids[0])
    if paths == [before + image + after for image in dataset.ids]:
        return f"{before}{{}}{after}", list(dataset.ids)
    return "{}", paths


def _description(dataset: ConceptDataset, pattern: str) -> str:
    def toml(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    lines = [f"name = {toml(f'{dataset.name}-filled')}", f"classes = {toml(dataset.classes)}"]
    lines += [
        f"images = {toml(pattern)}" if dataset.images else f"backbone = {toml(dataset.backbone)}"
    ]
    for concept in dataset.schema.concepts:
        lines += ["", f"[concepts.{toml(concept.name)}]", f"column = {toml(_column(concept.name))}"]
        lines += [f"values = {toml(concept.values)}", f"prompts = {toml(concept.prompts)}"]
    return "\n".join(lines) + "\n"
