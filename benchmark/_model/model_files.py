"""A model's folder: model.json and a file of tensors. Nothing in it is ever run."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from benchmark._backbones import Weights
from benchmark._common import (
    Array,
    InputError,
    atomic_path,
    digest,
    file_digest,
    read_text,
    reading,
    write_text,
)
from benchmark._model.estimate import TaskEstimate
from benchmark._model.plugin_code import PluginFile
from benchmark._model.reference import Example
from benchmark._model.upgrades import upgrade
from benchmark.datasets import Concept

FORMAT_VERSION = 3
_FORMAT = "cbm-benchmark model"
_CARD = "model.json"
SAVED_ROLES = ("backbone", "image_text", "cnn")
"""The pretrained models that a card names, each in a field of that name."""
DESCRIPTION = "model-card.md"
_SIGNATURE = "\n<!-- written by cbm-benchmark "


class Card(BaseModel):
    format: str = _FORMAT
    format_version: int = FORMAT_VERSION
    method: str
    config: dict[str, Any] = {}
    plugins: dict[str, PluginFile] = {}
    """By role: "method", or that of a pretrained model."""
    declared_files: dict[str, str | None] = {}
    """By role, the hash of what its plugin lists in `files`."""
    concepts: tuple[Concept, ...]
    classes: tuple[str, ...]
    backbone: Weights | None
    """None for a model that was fitted to embeddings made elsewhere."""
    image_text: Weights | None = None
    cnn: Weights | None = None
    precision: str
    levels: tuple[float, float] | None = None
    """The range by which the training set's 16-bit pictures were scaled."""
    by_header: bool = True
    """Whether DICOM and TIFF files are scaled as their headers say."""
    concept_labels: int
    tensors: str = ""
    """The tensors' file, named by its own hash."""
    state: dict[str, Any] = {}
    """The JSON part of the method's state."""
    class_weights: tuple[float, ...]
    """The label is the class with the largest probability times its weight."""
    positive: str | None = None
    sensitivity: float | None = None
    """What `class_weights` were set for, if anything."""
    sizes: dict[str, int] = {}
    """Of the splits that it was fitted with."""
    estimate: TaskEstimate | None = None
    why_no_estimate: str = "the release that fitted it did not"
    bundled: tuple[str, ...] = ()
    """The roles of the pretrained models that lie in its folder."""
    examples: tuple[Example, ...] = ()
    untaught: tuple[int, ...] = ()
    """The positions of the concepts that had no label. The model gives no value for them."""


def refuse_to_overwrite(folder: Path) -> None:
    card = folder / _CARD
    if card.exists() and _FORMAT.encode() not in card.read_bytes():
        raise InputError(f"{card}: exists, and is no model of ours; choose another folder")
    if (path := folder / DESCRIPTION).exists():
        text = read_text(path)
        if text != _signed(text.rpartition(_SIGNATURE)[0]):
            raise InputError(
                f"{path}: is not as `fit` wrote it; rename it, or choose another folder"
            )


def _signed(text: str) -> str:
    """So that a card which its owner has edited is never replaced."""
    return f"{text}{_SIGNATURE}{digest(text)[:12]} -->\n"


def write_model(folder: Path, card: Card, tensors: dict[str, Array], description: str) -> None:
    """An earlier model there is replaced in one step."""
    refuse_to_overwrite(folder)
    content = safetensors.numpy.save({k: np.array(v, order="C") for k, v in tensors.items()})
    name = f"tensors-{hashlib.sha256(content).hexdigest()[:32]}.safetensors"
    with atomic_path(folder / name) as scratch:
        scratch.write_bytes(content)
    fields = card.model_copy(
        update={"tensors": name, "format_version": FORMAT_VERSION}
    ).model_dump()
    # Pydantic would write a state's infinities as null.
    write_text(folder / _CARD, json.dumps(fields, indent=1))
    write_text(folder / DESCRIPTION, _signed(description))
    for role in SAVED_ROLES:
        weights = getattr(card, role)
        for earlier in folder.glob(f"{role}-{'[0-9a-f]' * 12}"):
            if not (weights and Path(weights.source).name == earlier.name):
                shutil.rmtree(earlier)
    for earlier in folder.glob(f"tensors-{'[0-9a-f]' * 32}.safetensors"):
        if earlier.name != name:
            earlier.unlink()


def read_model(folder: Path) -> tuple[Card, dict[str, Array]]:
    with reading(folder / _CARD, "give a folder that `fit` wrote"):
        stored = json.loads((folder / _CARD).read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: is a model from a later release; upgrade")
        path = folder / Path(stored["tensors"]).name
        with reading(path, "copy the model again, or fit it again"):
            if file_digest(path) not in path.name:
                raise ValueError("its checksum is wrong")
            tensors = safetensors.numpy.load_file(path)
        upgrade(stored, tensors)
        return Card.model_validate(stored), tensors
