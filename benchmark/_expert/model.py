"""Any fitted method as a model that can be saved, corrected and explained."""

import copy
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from benchmark._common import Array, InputError, raise_problems, reading
from benchmark._expert.corrections import Corrections, known_values
from benchmark._expert.explanation import Explanation
from benchmark._expert.model_files import Card, read_model, write_model
from benchmark._expert.plugin_code import PluginFile, plugin_path
from benchmark._expert.project import Project
from benchmark._expert.recipe import needs_of, running
from benchmark._expert.reference import Reference, examples_of, sample_rows
from benchmark._inputs import Models, check_unchanged, default_cache, picture_inputs
from benchmark._plugins import METHODS, load_method, new_config
from benchmark.datasets import ImageFiles, Schema, images_under, printable
from benchmark.methods import (
    SAME_PROBABILITY,
    Inputs,
    Method,
    State,
    Weights,
    choose_runtime,
    restore_state,
    saved_state,
)

Pictures = Iterable[str | Path] | str | Path | Array
_WITNESSES = 32


@dataclass(frozen=True, eq=False)
class Model:
    """Made by `benchmark.fit` and `benchmark.load_model`."""

    _card: Card
    _arrays: dict[str, Array]
    """Those of the method's state."""
    _method: Method
    """Always restored from its state, so that a model predicts alike before and after saving."""
    _reference: Reference

    @classmethod
    def _fit(cls, project: Project) -> Self:
        snapshot, recipe = project.answers.snapshot(), project.recipe
        dataset, data = snapshot.dataset, project.training_data(snapshot)
        fitted = project.fit(snapshot)
        if fitted is None:
            raise InputError(
                f"{dataset.name}: no training image has a concept label; run `annotate`"
            )
        sample = data.train.select(sample_rows(data))
        reference = Reference.fit(data, project.predict(fitted, sample))
        with running(recipe.name):
            state = _state_of(fitted, recipe.name)
            card = Card(
                method=recipe.name,
                config=recipe.config,
                plugins=_plugins(project),
                concepts=dataset.schema.concepts,
                classes=dataset.classes,
                backbone=project.models.weights.get("backbone"),
                cnn=project.models.weights.get("cnn"),
                precision=project.models.runtime.precision,
                levels=getattr(dataset.images, "levels", None),
                concept_labels=int((data.annotations >= 0).sum()),
                state=state.values,
                examples=examples_of(dataset, data),
            )
            restored = _restore(recipe.method_class, card, state.arrays)
        _check_alike(project, fitted, restored, sample.select(np.arange(len(sample))[:_WITNESSES]))
        return cls(card, state.arrays, restored, reference)

    def save(self, folder: str | Path) -> None:
        """Write model.json and its tensors. An earlier model there is replaced in one step."""
        write_model(Path(folder), self._card, self._arrays | self._reference.tensors())

    @classmethod
    def _load(
        cls, folder: Path, *, method: str | Path | None = None, backbone: str | Path | None = None
    ) -> Self:
        """`method` and `backbone` are the user's own copies of the model's plugin files."""
        card, tensors = read_model(folder)
        if card.backbone and (path := plugin_path(card.backbone.source)):
            as_in_version_1 = PluginFile(path=str(path), attribute=card.backbone.architecture)
            card.plugins.setdefault("backbone", as_in_version_1)
        named = {"method": method, "backbone": backbone}
        for role in {role for role, file in named.items() if file} - card.plugins.keys():
            raise InputError(f"{folder}: its {role} is no plugin file; leave out --{role}")
        found = {role: own.find(named.get(role), f"--{role}") for role, own in card.plugins.items()}
        if "method" not in found and card.method not in METHODS.entries:
            raise InputError(f"{folder}: needs the method {card.method!r}; install its package")
        if card.backbone and "backbone" in found:
            card.backbone = replace(card.backbone, source=found["backbone"])
        method_class = load_method(METHODS.resolve(found.get("method", card.method)))
        with reading(folder, "fit it again"):
            reference, arrays = Reference.take_from(tensors)
            return cls(card, arrays, _restore(method_class, card, arrays), reference)

    def predict(
        self,
        images: Pictures,
        *,
        corrections: Corrections | None = None,
        device: str = "auto",
        cache_dir: str | Path | None = None,
    ) -> pd.DataFrame:
        """A row for each image, with the columns of predictions.csv.

        `images` are files, folders, or an array of embeddings. `corrections` are the values that
        concepts are known to have: `{concept: value}` for all images, or for each image its own,
        as `{concept: [value, None, ...]}`, `[{concept: value}, None, ...]`,
        `{image: {concept: value}}` or a data frame with a column per concept.
        """
        explanation = self._explain(images, corrections, device, cache_dir)
        with running(self._card.method):
            return explanation.as_frame()

    def _explain(
        self,
        images: Pictures,
        corrections: Corrections | None,
        device: str,
        cache_dir: str | Path | None,
    ) -> Explanation:
        schema, files, models = Schema(self._card.concepts), None, None
        if isinstance(images, np.ndarray):
            inputs, names = self._given(images), list(map(str, range(len(images))))
            known = known_values(corrections, schema, names)
        else:
            files = ImageFiles(_paths(images), levels=self._card.levels)
            names = [printable(str(path)) for path in files.paths]
            known = known_values(corrections, schema, names)  # Before the wait for the encoder.
            models = self._models(device, Path(cache_dir or default_cache()))
            raise_problems("images", files.faults())
            inputs = picture_inputs(files, needs_of(type(self._method)), models)
        return Explanation(
            method=self._method,
            method_name=self._card.method,
            schema=schema,
            classes=self._card.classes,
            reference=self._reference,
            examples=self._card.examples,
            names=names,
            files=files,
            models=models,
            inputs=inputs,
            known=known,
        )

    def _given(self, embeddings: Array) -> Inputs:
        width = len(self._reference.mean)
        is_table = embeddings.shape[1:] == (width,) and embeddings.dtype.kind in "biuf"
        if not (is_table and len(embeddings) and np.isfinite(embeddings).all()):
            raise InputError(
                f"embeddings must be finite and (images, {width}), not {embeddings.shape}"
            )
        return Inputs(count=len(embeddings), embeddings=embeddings.astype(np.float32, copy=False))

    def _models(self, device: str, cache: Path) -> Models:
        if self._card.backbone is None:
            raise InputError("this model was fitted to embeddings.npy; give embeddings, not images")
        stored = {"backbone": self._card.backbone, "cnn": self._card.cnn}
        weights: dict[str, Weights] = {role: own for role, own in stored.items() if own}
        for each in weights.values():
            check_unchanged(each)
        return Models(weights, choose_runtime(device, self._card.precision), cache)


def _state_of(method: Method, name: str) -> State:
    try:
        state = saved_state(method)
    except NotImplementedError as error:
        raise InputError(f"the method {name} cannot be saved: {error}") from error
    arrays = {key: np.asarray(values) for key, values in state.arrays.items()}
    for key in (key for key, values in arrays.items() if values.dtype.kind not in "biuf"):
        raise InputError(f"the method {name} cannot be saved: its array {key!r} is not of numbers")
    return State(arrays, json.loads(json.dumps(state.values)))


def _restore(method_class: type[Method], card: Card, arrays: dict[str, Array]) -> Method:
    method = method_class(new_config(method_class, card.config))
    state = copy.deepcopy(State(arrays, card.state))  # What is saved stays out of its reach.
    restore_state(method, state, Schema(card.concepts), card.classes)
    return method


def _check_alike(project: Project, fitted: Method, restored: Method, inputs: Inputs) -> None:
    before, after = (vars(project.predict(method, inputs)) for method in (fitted, restored))
    for name in ("concept_scores", "task_probabilities"):
        if not np.allclose(before[name], after[name], rtol=0.01, atol=10 * SAME_PROBABILITY):
            raise InputError(
                f"the method {project.recipe.name} cannot be saved: its {name} change after "
                "`get_state` and `set_state`"
            )


def _plugins(project: Project) -> dict[str, PluginFile]:
    plugins = {"method": project.recipe.plugin} if project.recipe.plugin else {}
    backbone = project.models.weights.get("backbone")
    if backbone and (path := plugin_path(backbone.source)):
        plugins["backbone"] = PluginFile.of(path, backbone.architecture)
    return plugins


def _paths(images: Iterable[str | Path] | str | Path) -> list[Path]:
    given = [Path(each) for each in ([images] if isinstance(images, str | Path) else images)]
    paths = [file for path in given for file in (images_under(path) if path.is_dir() else [path])]
    if not paths:
        raise InputError(f"no images in {', '.join(map(str, given)) or 'an empty list'}")
    return paths
