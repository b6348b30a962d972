"""A user's dataset, its answers, and the method that learns from them."""

import hashlib
import logging
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import numpy as np

from benchmark._answers import Answers, AnswerTable, answers_folder
from benchmark._backbones import choose_runtime
from benchmark._common import Array, InputError, suggestion
from benchmark._inputs import DetectorSettings, Models, default_cache, split_inputs
from benchmark._model.recipe import DEFAULT_METHOD, PRESET, Recipe, running
from benchmark._protocol import checked_prediction, fit_seeded, lasting, lasting_data
from benchmark.datasets import UNKNOWN, ConceptDataset, check_health, load_table
from benchmark.methods import Inputs, Method, Prediction, Supervision, TrainingData

SEED = 0
# The quality screen compares up to four fits, and all but one are those of its last visit.
_FITS_KEPT = 5
_log = logging.getLogger("benchmark")


def table_hash(*tables: Array) -> str:
    return hashlib.sha256(b"".join(table.tobytes() for table in tables)).hexdigest()


class ProjectOptions(TypedDict, total=False):
    answers: str | Path | None
    method: str | Path
    config: Mapping[str, Any] | None
    acquisition: str | None
    backbone: str | Path | None
    image_text: str | Path | None
    cnn: str | Path | None
    detector: str | Path | None
    device: str
    cache_dir: str | Path | None


def _checked(table: ConceptDataset, place: Path, cache: Path) -> tuple[Answers, list[str]]:
    """The dataset with the answers in `place`, and the notes on both."""
    answers = Answers(table, place)
    health = check_health(answers.snapshot().dataset, cache, scored=False)
    health.raise_if_refused()
    return answers, [*(finding.text for finding in health.findings), *answers.notes()]


class Project:
    def __init__(self, folder: Path, answers: Answers, recipe: Recipe, models: Models) -> None:
        self.folder = folder
        self.answers = answers
        self.recipe = recipe
        self.models = models
        self.schema = answers.table.schema
        self.computing = threading.RLock()
        """Held while a method runs: a fit seeds the global generators."""
        self._inputs: dict[str, tuple[TrainingData, Inputs]] = {}
        self._fits: dict[str, Method] = {}

    @classmethod
    def open(cls, source: Path | ConceptDataset, **options: Unpack[ProjectOptions]) -> Self:
        if unknown := options.keys() - ProjectOptions.__annotations__:
            hint = suggestion(min(unknown), ProjectOptions.__annotations__)
            raise InputError(f"no option {min(unknown)!r}; {hint}")
        cache = Path(options.get("cache_dir") or default_cache())
        # A dataset in memory has no folder, and so no answers unless they are named.
        folder = source if isinstance(source, Path) else cache
        place = Path(options.get("answers") or cache / "no answers")
        if isinstance(source, Path):
            place = answers_folder(source, options.get("answers"))
        method = str(options.get("method", DEFAULT_METHOD))
        recipe = Recipe.resolve(method, options.get("config") or {}, options.get("acquisition"))
        table = load_table(source, cache) if isinstance(source, Path) else source
        given, notes = _checked(table, place, cache)
        for note in notes:
            _log.warning("note: %s", note)
        named = {role: options.get(role) for role in ("backbone", "image_text", "cnn", "detector")}
        detecting = DetectorSettings(PRESET["detector_size"], PRESET["detector_images"])
        models = Models(
            recipe.weights(given.table, named),
            choose_runtime(options.get("device", "auto")),
            cache,
            detecting,
        )
        return cls(folder, given, recipe, models)

    def reopened(self) -> Self:
        """With the dataset's files as they are now."""
        cache = self.models.cache
        answers, _ = _checked(
            load_table(self.folder, cache), self.answers.journal.path.parent, cache
        )
        project = type(self)(self.folder, answers, self.recipe, self.models)
        project.computing = self.computing
        return project

    def inputs(self, dataset: ConceptDataset) -> tuple[TrainingData, Inputs]:
        """The training data, as yet without annotations, and the test inputs."""
        key = table_hash(dataset.split)
        with self.computing:
            if key not in self._inputs:
                data, test = split_inputs(dataset, self.recipe.needs, self.models, SEED)
                self._inputs = {key: (lasting_data(data), lasting(test))}
            return self._inputs[key]

    def inputs_by_split(self, dataset: ConceptDataset) -> list[tuple[Array, Inputs]]:
        """The rows and inputs of each split that has any."""
        data, test = self.inputs(dataset)
        parts = {"train": data.train, "val": data.val, "test": test}
        return [(dataset.rows(split), inputs) for split, inputs in parts.items() if len(inputs)]

    def embeddings(self, dataset: ConceptDataset, rows: Array) -> Array:
        """(rows, dimensions), from whichever split."""
        parts = self.inputs_by_split(dataset)
        found = np.empty((len(rows), parts[0][1].embeddings.shape[1]), dtype=np.float32)
        for own, inputs in parts:
            here = np.isin(rows, own)
            found[here] = inputs.embeddings[np.searchsorted(own, rows[here])]
        return found

    def training_data(
        self, snapshot: AnswerTable, annotations: Array | None = None
    ) -> TrainingData:
        """With the snapshot's annotations, unless others are given."""
        chosen = snapshot.annotations if annotations is None else annotations
        dataset = snapshot.dataset
        data = replace(self.inputs(dataset)[0], annotations=chosen)
        if self.recipe.method_class.supervision != Supervision.FULL:
            return data
        return replace(data, ask_about_validation=dataset.concepts[dataset.rows("val")].copy)

    def fit(self, snapshot: AnswerTable, annotations: Array | None = None) -> Method | None:
        """None while the method lacks the concept labels that it needs."""
        data = self.training_data(snapshot, annotations)
        with self.computing, running(self.recipe.name):
            if self.recipe.method_class.supervision == Supervision.NONE:
                data = replace(data, annotations=np.full_like(data.annotations, UNKNOWN))
            elif not len(data.annotated_rows):
                return None
            key = table_hash(snapshot.train, data.annotations)
            method = self._fits.pop(key, None) or fit_seeded(
                self.recipe.new_method(), data, correctable=False
            )
            self._fits = dict([*self._fits.items(), (key, method)][-_FITS_KEPT:])
            return method

    def predict(self, method: Method, inputs: Inputs) -> Prediction:
        with self.computing, running(self.recipe.name):
            classes = len(self.answers.table.classes)
            return checked_prediction(method.predict(inputs), len(inputs), self.schema, classes)
