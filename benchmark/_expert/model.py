"""A fitted model that explains its predictions, and its stored form: JSON and safetensors."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import BaseModel

from benchmark._common import (
    Array,
    atomic_path,
    file_digest,
    raise_problems,
    reading,
    suggestion,
    write_text,
)
from benchmark._expert.explanation import Explanation
from benchmark._expert.project import Project, savable_method
from benchmark._inputs import Features, default_cache, locate_model
from benchmark.datasets import (
    Concept,
    ImageFiles,
    InputError,
    Schema,
    fold,
    images_under,
    value_index,
)
from benchmark.methods import Inputs, State, Weights, array, choose_runtime
from benchmark.methods.vh_cbm import VhCbmRandom

FORMAT_VERSION = 1
_FORMAT = "cbm-benchmark model"
_REFERENCE_IMAGES = 4_000
_FAMILIAR_SHARE = 0.99

Pictures = Iterable[str | Path] | str | Path | Array


class _Card(BaseModel):
    format: str = _FORMAT
    format_version: int = FORMAT_VERSION
    method: str
    concepts: tuple[Concept, ...]
    classes: tuple[str, ...]
    backbone: Weights | None
    """None for a model that was fitted to embeddings made elsewhere."""
    precision: str
    concept_labels: int
    tensors: str = ""
    """The tensors' file, named by its own hash."""


def _distances(points: Array, reference: Array, skip: int = 0) -> Array:
    """Cosine distances to the nearest reference point, or with `skip` to a later one."""
    blocks = np.array_split(points, range(1_024, len(points), 1_024))
    place = -1 - min(skip, len(reference) - 1)
    nearest = [np.partition(block @ reference.T, place, axis=1)[:, place] for block in blocks]
    return np.asarray(1 - np.concatenate(nearest))


def refuse_to_overwrite(folder: Path) -> None:
    card = folder / "model.json"
    if card.exists() and _FORMAT.encode() not in card.read_bytes():
        raise InputError(f"{card}: exists, and is no model of ours; choose another folder")


@dataclass(frozen=True, eq=False)
class Model:
    """Made by `benchmark.fit` and `benchmark.load_model`."""

    _card: _Card
    _method: VhCbmRandom
    _extras: dict[str, Array]

    @classmethod
    def _fit(cls, project: Project) -> Self:
        labels, dataset = project.labels(), project.dataset
        method, data = project.fit(labels), project.training_data(labels)
        if method is None:
            raise InputError(
                f"{dataset.name}: no training image has a concept label; run `annotate`"
            )
        rows = np.random.RandomState(0).permutation(len(data.train))[:_REFERENCE_IMAGES]
        train = method.predict(data.train.select(rows))
        reference = method._scaler.to_sphere(data.train.embeddings[rows])
        # Validation images share no group with the reference, as new images will not.
        usual = _distances(reference, reference, skip=1)
        if len(data.val) >= 100:
            usual = _distances(method._scaler.to_sphere(data.val.embeddings), reference)
        extras = {
            "typical": train.concept_scores.mean(axis=0),
            "reference": reference,
            "furthest": np.quantile(usual, [_FAMILIAR_SHARE]),
        }
        card = _Card(
            method=method.name,
            concepts=dataset.schema.concepts,
            classes=dataset.classes,
            backbone=project.models.weights.get("backbone"),
            precision=project.models.runtime.precision,
            concept_labels=int((data.annotations >= 0).sum()),
        )
        return cls(card, method, extras)

    def save(self, folder: str | Path) -> None:
        """Write model.json and its tensors. An earlier model there is replaced in one step."""
        folder = Path(folder)
        refuse_to_overwrite(folder)
        tensors = {
            k: np.ascontiguousarray(v)
            for k, v in (self._method.get_state().arrays | self._extras).items()
        }
        content = safetensors.numpy.save(tensors)
        name = f"tensors-{hashlib.sha256(content).hexdigest()[:32]}.safetensors"
        with atomic_path(folder / name) as scratch:
            scratch.write_bytes(content)
        card = self._card.model_copy(update={"tensors": name})
        write_text(folder / "model.json", card.model_dump_json(indent=1))
        for earlier in folder.glob(f"tensors-{'[0-9a-f]' * 32}.safetensors"):
            if earlier.name != name:
                earlier.unlink()

    @classmethod
    def _load(cls, folder: Path) -> Self:
        with reading(folder / "model.json", "give a folder that `fit` wrote"):
            stored = json.loads((folder / "model.json").read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{folder}: is a model from a later release; upgrade")
            card = _Card.model_validate(stored)
        path, method = folder / Path(card.tensors).name, savable_method(card.method)()
        with reading(path, "copy the model again, or fit it again"):
            if file_digest(path) not in path.name:
                raise ValueError("its checksum is wrong")
            state = safetensors.numpy.load_file(path)
            method.set_state(State(state), Schema(card.concepts), card.classes)
        extras = ("typical", "reference", "furthest")
        return cls(card, method, {name: state[name] for name in extras})

    def predict(
        self,
        images: Pictures,
        *,
        corrections: Mapping[str, str] | None = None,
        device: str = "auto",
        cache_dir: str | Path | None = None,
    ) -> pd.DataFrame:
        """A row for each image, with the columns of predictions.csv.

        `images` are files, folders, or an array of embeddings. `corrections` maps a concept to
        the value that it is known to have.
        """
        return self._explain(images, corrections or {}, device, cache_dir).as_frame()

    def _embed(self, files: ImageFiles, device: str, cache_dir: str | Path | None) -> Array:
        weights = self._card.backbone
        if weights is None:
            raise InputError("this model was fitted to embeddings.npy; give embeddings, not images")
        raise_problems("images", files.faults())
        if weights.is_local or weights.library == "plugin":
            found = locate_model(
                weights.name
                if weights.architecture and weights.library != "plugin"
                else weights.source
            )
            if found.revision != weights.revision:
                raise InputError(f"model {weights.name}: has changed since the fit; fit again")
        runtime = choose_runtime(device, self._card.precision)
        return Features(weights, runtime, Path(cache_dir or default_cache())).of_images(files)[0]

    def _settled(self, corrections: Mapping[str, str]) -> dict[int, int]:
        concepts, settled = {fold(c.name): n for n, c in enumerate(self._card.concepts)}, {}
        for name, value in corrections.items():
            if fold(name) not in concepts:
                raise InputError(f"the model has no concept {name!r}; {suggestion(name, concepts)}")
            concept = self._card.concepts[concepts[fold(name)]]
            index = value_index(concept, str(value))
            if index is None or index < 0:
                raise InputError(
                    f"{name} cannot be {value!r}; choose from {', '.join(concept.values)}"
                )
            settled[concepts[fold(name)]] = index
        return settled

    def _explain(
        self,
        images: Pictures,
        corrections: Mapping[str, str],
        device: str,
        cache_dir: str | Path | None,
    ) -> Explanation:
        settled, schema, method = (
            self._settled(corrections),
            Schema(self._card.concepts),
            self._method,
        )
        files = None if isinstance(images, np.ndarray) else _files(images)
        embeddings = np.asarray(images) if files is None else self._embed(files, device, cache_dir)
        width = len(method._scaler.mean)
        if (
            embeddings.shape[1:] != (width,)
            or not len(embeddings)
            or not np.isfinite(embeddings).all()
        ):
            raise InputError(
                f"embeddings must be finite and (images, {width}), not {embeddings.shape}"
            )
        belief = method._gp.believe(
            method._points(Inputs(count=len(embeddings), embeddings=embeddings))
        )
        before = method._prediction(belief)
        truth = schema.activations(np.array([[settled.get(n, -1) for n in range(len(schema))]]))[0]
        known = np.tile([settled.get(n, -1) for n in range(len(schema))], (len(embeddings), 1))
        belief = belief.corrected(known, method._correction_scores())
        after = method._prediction(belief) if settled else before
        assert method.head is not None and after.concept_probabilities is not None
        after = replace(
            after,
            concept_probabilities=np.where(np.isnan(truth), after.concept_probabilities, truth),
            concept_decisions=np.where(np.isnan(truth), after.decisions(schema), truth),
        )
        # Towards the predicted class rather than the average one, from a typical image's scores.
        pull = (method.head.weight - method.head.weight.mean(axis=1, keepdims=True)).T
        effects = (after.concept_scores - self._extras["typical"]) * pull[
            after.task_probabilities.argmax(1)
        ]
        distances = _distances(method._scaler.to_sphere(embeddings), self._extras["reference"])
        return Explanation(
            schema=schema,
            classes=self._card.classes,
            files=files,
            prediction=after,
            labels_before=before.task_probabilities.argmax(axis=1),
            corrected=tuple(settled),
            score_std=array(belief.score_std),
            contributions=np.add.reduceat(effects, [s.start for s in schema.slices], axis=1),
            unfamiliar=distances > self._extras["furthest"],
        )


def _files(images: Iterable[str | Path] | str | Path) -> ImageFiles:
    given = [Path(each) for each in ([images] if isinstance(images, str | Path) else images)]
    paths = [file for path in given for file in (images_under(path) if path.is_dir() else [path])]
    if not paths:
        raise InputError(f"no images in {', '.join(map(str, given)) or 'an empty list'}")
    return ImageFiles(paths)
