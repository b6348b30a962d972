"""Any fitted method as a model that can be saved, corrected and explained."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from benchmark._backbones import Weights
from benchmark._common import Array, InputError, raise_problems, reading
from benchmark._inputs import default_cache, moved, role_flag
from benchmark._model.bundle import bundle, unbundled
from benchmark._model.corrections import Corrections, known_values
from benchmark._model.description import model_card
from benchmark._model.encoding import Encoders
from benchmark._model.explain.explanation import Explanation
from benchmark._model.fitting import Wishes, measure_and_fit
from benchmark._model.given import Pictures, read_given
from benchmark._model.model_files import (
    SAVED_ROLES,
    Card,
    read_model,
    refuse_to_overwrite,
    write_model,
)
from benchmark._model.novelty import Novelty
from benchmark._model.plugin_code import PluginFile
from benchmark._model.project import Project
from benchmark._model.recipe import needs_of, running
from benchmark._model.reference import Reference, examples_of, sample_rows
from benchmark._model.witness import Witness
from benchmark._plugins import (
    ENCODERS,
    METHODS,
    Entry,
    files_hash,
    load_method,
    new_config,
    split_file,
)
from benchmark._protocol import heat_maps_of
from benchmark.datasets import UNKNOWN, ImageFiles, Schema, printable
from benchmark.methods import (
    Inputs,
    Method,
    Need,
    State,
    Supervision,
    restore_state,
    saved_state,
)


@dataclass(frozen=True, eq=False)
class Model:
    """Made by `benchmark.fit` and `benchmark.load_model`."""

    _card: Card
    _arrays: dict[str, Array]
    """Those of the method's state."""
    _method: Method
    """Always restored from its state, so that a model predicts alike before and after saving."""
    _reference: Reference
    _novelty: Novelty
    _witness: Witness
    """Empty for a built-in method, which reads nothing but its state."""
    _encoders: dict[tuple[str, Path], Encoders] = field(default_factory=dict)
    """By device and cache."""

    @classmethod
    def _fit(cls, project: Project, wishes: Wishes) -> Self:
        recipe = project.recipe
        fit, groups, of_task = measure_and_fit(project, wishes)
        dataset, data, fitted = fit.dataset, fit.data, fit.method
        rows = sample_rows(data)
        sample = data.train.select(rows)
        reference = Reference.fit(data, project.predict(fitted, sample), wishes.examples)
        novelty = Novelty.fit(sample.embeddings, data.labels[rows], groups[rows].tolist())
        is_untaught = (data.annotations == UNKNOWN).all(axis=0)
        is_untaught &= recipe.method_class.supervision != Supervision.NONE
        entries = _plugin_entries(recipe.entry, project.models.weights)
        files = {k: PluginFile.fitted_with(f"{e.source}:{e.attribute}") for k, e in entries.items()}
        with running(recipe.name):
            fitted.learn_corrections(data)
            state = _state_of(fitted, recipe.name)
            card = Card(
                method=recipe.name,
                config=recipe.config,
                plugins={role: file for role, file in files.items() if file},
                declared_files={role: files_hash(entry) for role, entry in entries.items()},
                concepts=dataset.schema.concepts,
                classes=dataset.classes,
                backbone=project.models.weights.get("backbone"),
                image_text=project.models.weights.get("image_text"),
                cnn=project.models.weights.get("cnn"),
                precision=project.models.runtime.precision,
                levels=getattr(dataset.images, "levels", None),
                concept_labels=int((data.annotations >= 0).sum()),
                state=state.values,
                examples=examples_of(dataset, data) if wishes.examples else (),
                untaught=tuple(np.flatnonzero(is_untaught).tolist()),
                **of_task,
            )
            restored = _restore(recipe.method_class, card, state.arrays)
            witness = Witness.of(fitted, sample)
            if changed := witness.changed(restored):
                raise InputError(
                    f"the method {recipe.name} cannot be saved: its {changed} change after "
                    "`get_state` and `set_state`"
                )
        kept = Witness({}) if recipe.entry.is_built_in else witness
        return cls(card, state.arrays, restored, reference, novelty, kept)

    @property
    def card(self) -> str:
        """The model card, as Markdown."""
        return model_card(self._card)

    def save(self, folder: str | Path, *, with_backbone: bool = False) -> None:
        """Write model.json, its tensors and the model card to `folder`, replacing a model there.

        With `with_backbone` the pretrained models are copied too, so that it runs offline. A model
        that was loaded with them keeps them.
        """
        folder = Path(folder)
        refuse_to_overwrite(folder)
        card = self._card
        needed = _weights(card, type(self._method))
        roles = tuple(needed) if with_backbone else card.bundled
        if with_backbone and not needed:
            raise InputError("this model was fitted to embeddings, and has no backbone to save")
        copies = {role: bundle(needed[role], role, folder) for role in roles}
        card = card.model_copy(update={**copies, "bundled": roles})
        parts = {
            "reference": vars(self._reference),
            "novelty": vars(self._novelty),
            "witness": self._witness.arrays,
        }
        own = {f"{part}/{name}": each for part in parts for name, each in parts[part].items()}
        write_model(folder, card, self._arrays | own, self.card)

    @classmethod
    def _load(cls, folder: Path, **named: str | Path | None) -> Self:
        """`named` has the user's own copy of the model's "method", or of one of `SAVED_ROLES`."""
        card, tensors = read_model(folder)
        if "method" in card.plugins:
            entry = METHODS.resolve(card.plugins["method"].find(named.get("method"), "--method"))
        elif named.get("method"):
            raise InputError(f"{folder}: its method is no plugin file; leave out --method")
        elif card.method in METHODS.entries:
            entry = METHODS.entries[card.method]
        else:
            raise InputError(f"{folder}: needs the method {card.method!r}; install its package")
        method_class = load_method(entry)
        for role in card.bundled:
            setattr(card, role, unbundled(_weights(card, method_class)[role], folder))
        needed = _weights(card, method_class)
        for role in SAVED_ROLES:
            setattr(card, role, _found(card, role, needed.get(role), named.get(role)))
        for role, own in _plugin_entries(entry, _weights(card, method_class)).items():
            if card.declared_files.get(role) not in (None, files_hash(own)):
                raise InputError(f"{own.source}: its `files` have changed since the fit; fit again")
        with reading(folder, "fit it again"):
            reference = Reference(**_taken(tensors, "reference/"))
            novelty = Novelty(**_taken(tensors, "novelty/"))
            witness = Witness(_taken(tensors, "witness/"))
            method = _restore(method_class, card, tensors)
            model = cls(card, tensors, method, reference, novelty, witness)
        model._refuse_if_changed()
        return model

    def _refuse_if_changed(self) -> None:
        with running(self._card.method):
            if changed := self._witness.changed(self._method):
                raise InputError(
                    f"the method {self._card.method} no longer gives the {changed} that it gave "
                    "when it was fitted; something that it reads has changed. Restore that, or "
                    "fit again"
                )

    def predict(
        self,
        images: Pictures,
        *,
        corrections: Corrections | None = None,
        device: str = "auto",
        cache_dir: str | Path | None = None,
    ) -> pd.DataFrame:
        """A row for each image, with the columns of predictions.csv.

        Args:
            images: Files or folders; one PIL image or (height, width, 3) array of pixels, or
                several; or an (images, dimensions) array of embeddings.
            corrections: The values that concepts are known to have: `{concept: value}` for all
                images, or for each image its own, as `{concept: [value, None, ...]}`,
                `[{concept: value}, None, ...]`, `{image: {concept: value}}` or a data frame with
                a column per concept. By default none.
            device: For the backbone. By default the first GPU, or else the CPU.
            cache_dir: For the embeddings of many files. By default the user's cache folder.
        """
        explanation = self._explain(images, corrections, device, cache_dir)
        with running(self._card.method):
            return explanation.as_frame()

    def heat_maps(
        self, images: Pictures, *, device: str = "auto", cache_dir: str | Path | None = None
    ) -> Array:
        """(images, concepts, rows, columns): how far each part of a picture speaks for a concept.

        The concepts are in the order of `predict`'s columns, and the cells cover what the backbone
        sees. `images`, `device` and `cache_dir` are as in `predict`.
        """
        shown = self._explain(images, None, device, cache_dir)
        with running(self._card.method):
            maps = heat_maps_of(self._method, shown.inputs, shown.schema)
        if maps is None:
            raise InputError(
                f"this {self._card.method} model has no heat maps; fit a method that reads patch "
                "tokens, such as vh-cbm-focus, to pictures"
            )
        return maps

    def _explain(
        self,
        images: Pictures,
        corrections: Corrections | None,
        device: str,
        cache_dir: str | Path | None,
    ) -> Explanation:
        if type(self._method).files is None or type(self._method).files:
            self._refuse_if_changed()  # What it reads may have changed since it was loaded.
        schema = Schema(self._card.concepts)
        given = read_given(images, self._card, len(self._reference.mean))
        files = given if isinstance(given, ImageFiles) else None
        names = [printable(str(each)) for each in (files.paths if files else range(len(given)))]
        known = known_values(corrections, schema, names)  # Before the wait for the encoder.
        backbone = None
        if isinstance(given, np.ndarray):
            inputs = Inputs(count=len(given), embeddings=given)
        else:
            encoders = self._loaded(device, Path(cache_dir or default_cache()))
            is_old = files and not self._card.by_header
            raise_problems("images", files.faults() if files and is_old else given.outside_levels())
            inputs = encoders.inputs(given, needs_of(type(self._method)))
            backbone = encoders.by_role["backbone"]
        return Explanation(
            method=self._method,
            method_name=self._card.method,
            schema=schema,
            classes=self._card.classes,
            class_weights=np.array(self._card.class_weights, dtype=np.float32),
            positive=self._card.positive,
            reference=self._reference,
            novelty=self._novelty,
            examples=self._card.examples,
            untaught=self._card.untaught,
            names=names,
            files=files,
            backbone=backbone,
            inputs=inputs,
            known=known,
        )

    def _loaded(self, device: str, cache: Path) -> Encoders:
        if self._card.backbone is None:
            raise InputError("this model was fitted to embeddings.npy; give embeddings, not images")
        if (device, cache) not in self._encoders:
            weights = _weights(self._card, type(self._method))
            self._encoders[device, cache] = Encoders(weights, device, self._card.precision, cache)
        return self._encoders[device, cache]


def _state_of(method: Method, name: str) -> State:
    try:
        state = saved_state(method)
    except NotImplementedError as error:
        raise InputError(f"the method {name} cannot be saved: {error}") from error
    arrays = {key: np.asarray(values) for key, values in state.arrays.items()}
    if keys := [key for key, values in arrays.items() if values.dtype.kind not in "biuf"]:
        raise InputError(f"the method {name} cannot be saved: {keys[0]!r} is no array of numbers")
    return State(arrays, json.loads(json.dumps(state.values)))


def _restore(method_class: type[Method], card: Card, arrays: dict[str, Array]) -> Method:
    method = method_class(new_config(method_class, card.config, restoring=True))
    state = copy.deepcopy(State(arrays, card.state))  # What is saved stays out of its reach.
    restore_state(method, state, Schema(card.concepts), card.classes)
    return method


def _taken(tensors: dict[str, Array], prefix: str) -> dict[str, Array]:
    return {k.removeprefix(prefix): tensors.pop(k) for k in list(tensors) if k.startswith(prefix)}


def _weights(card: Card, method: type[Method]) -> dict[str, Weights]:
    """Those that predictions need. A fine-tuned CNN is in the state."""
    roles = (role for role in SAVED_ROLES if role != "cnn" or Need.CNN_FEATURES in method.needs)
    return {role: own for role in roles if (own := getattr(card, role))}


def _plugin_entries(method: Entry, weights: Mapping[str, Weights]) -> dict[str, Entry]:
    encoders = {k: ENCODERS.resolve(w.source) for k, w in weights.items() if w.library == "plugin"}
    return encoders if method.is_built_in else encoders | {"method": method}


def _found(
    card: Card, role: str, saved: Weights | None, named: str | Path | None
) -> Weights | None:
    """Where a pretrained model is now."""
    if saved is not None and split_file(saved.source)[0]:
        file = card.plugins.get(role) or PluginFile(path=saved.source, attribute="")
        return replace(saved, source=file.find(named, role_flag(role)))
    if named and not (saved and saved.is_local):
        raise InputError(
            f"this model uses no local {role_flag(role)[2:]}; leave out {role_flag(role)}"
        )
    return moved(saved, str(named)) if saved and named else saved
