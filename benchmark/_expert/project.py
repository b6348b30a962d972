"""A user's dataset with the expert's answers laid over it, as training data for a method."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from benchmark._common import Array, InputError, raise_problems, suggestion
from benchmark._expert.journal import Journal
from benchmark._inputs import (
    PRESETS,
    Models,
    all_inputs,
    default_cache,
    locate_model,
    training_data,
)
from benchmark._plugins import METHODS
from benchmark._protocol import fit_seeded
from benchmark.datasets import UNKNOWN, ConceptDataset, load_table, value_index
from benchmark.methods import Inputs, TrainingData, choose_runtime
from benchmark.methods.vh_cbm import VhCbmRandom

SAVABLE_METHODS = ("vh-cbm-plus", "vh-cbm-active", "vh-cbm-random")
_log = logging.getLogger("benchmark")


def savable_method(name: str) -> type[VhCbmRandom]:
    if name not in SAVABLE_METHODS:
        raise InputError(
            f"the method {name!r} cannot be saved; {suggestion(name, SAVABLE_METHODS)}"
        )
    method: type[VhCbmRandom] = METHODS.resolve(name).load()
    return method


def answers_folder(folder: Path, answers: Path | str | None) -> Path:
    if not folder.exists():
        raise InputError(f"{folder}: no such folder; give the one that holds your images")
    return Path(answers or (folder.parent if folder.is_file() else folder) / "cbm-answers")


def _keep_roles(dataset: ConceptDataset, journal: Journal) -> ConceptDataset:
    """Added images reshuffle a seeded split. Those already asked about keep their part."""
    group_of = dict(zip(dataset.ids, dataset.groups or dataset.ids, strict=True))
    questions = [question for asked in journal.rounds for question in asked]
    roles = {group_of.get(image): "train" for image, _ in journal.answers}
    roles |= {group_of.get(q.image): "test" if q.audit else "train" for q in questions}
    split = [
        roles.get(group_of[image], own)
        for image, own in zip(dataset.ids, dataset.split, strict=True)
    ]
    return replace(dataset, split=np.array(split))


@dataclass(frozen=True, eq=False)
class Project:
    dataset: ConceptDataset
    journal: Journal
    method: type[VhCbmRandom]
    models: Models

    @classmethod
    def open(
        cls,
        folder: Path,
        *,
        answers: Path | str | None = None,
        backbone: str | None = None,
        method: str = SAVABLE_METHODS[0],
        device: str = "auto",
        cache_dir: Path | str | None = None,
    ) -> Self:
        journal = Journal(answers_folder(folder, answers) / "answers.jsonl")
        cache = Path(cache_dir or default_cache())
        dataset = _keep_roles(load_table(folder, cache), journal)
        weights = {}
        if dataset.embeddings is None:
            weights["backbone"] = locate_model(backbone or PRESETS["light"]["self_supervised"])
        elif backbone:
            raise InputError(f"{folder}: brings its own embeddings; leave out --backbone")
        project = cls(
            dataset, journal, savable_method(method), Models(weights, choose_runtime(device), cache)
        )
        project.labels()
        if unused := sum(not project.knows(*pair) for pair in journal.answers):
            _log.warning(
                "%d answers are about images or concepts that are gone; kept, not used", unused
            )
        return project

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {image: row for row, image in enumerate(self.dataset.ids)}

    @cached_property
    def column_of(self) -> dict[str, int]:
        return {concept.name: n for n, concept in enumerate(self.dataset.schema.concepts)}

    def knows(self, image: str, concept: str) -> bool:
        return image in self.row_of and concept in self.column_of

    @cached_property
    def inputs(self) -> Inputs:
        return all_inputs(self.dataset, self.method.needs, self.models)

    def labels(self) -> Array:
        """(images, concepts): the table's labels, with the expert's answers over them."""
        labels, problems = self.dataset.concepts.copy(), set()
        for (image, name), value in dict(self.journal.answers).items():
            if self.knows(image, name):
                concept = self.dataset.schema.concepts[self.column_of[name]]
                index = value_index(concept, value or "")
                if index is None:
                    problems.add(f"{value!r} is no longer a value of {name!r}; list it again")
                labels[self.row_of[image], self.column_of[name]] = (
                    UNKNOWN if index is None else index
                )
        raise_problems(self.journal.path, sorted(problems))
        return labels

    def training_data(self, labels: Array) -> TrainingData:
        data = training_data(self.dataset, self.inputs, seed=0, device=self.models.runtime.device)
        return replace(data, annotations=labels[self.dataset.rows("train")])

    def fit(self, labels: Array) -> VhCbmRandom | None:
        """None while no training image has a concept label."""
        data, method = self.training_data(labels), self.method()
        if not len(data.annotated_rows):
            return None
        fit_seeded(method, data)
        return method
