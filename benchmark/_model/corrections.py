"""Corrections as a user gives them, to the table of value indices that `intervene` takes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from benchmark._common import Array, InputError, suggestion
from benchmark.datasets import UNKNOWN, Concept, Schema, fold, value_index

Corrections = Mapping[Any, Any] | Sequence[Mapping[str, Any] | None] | pd.DataFrame


def concept_column(schema: Schema, name: str) -> int:
    columns = {fold(concept.name): column for column, concept in enumerate(schema.concepts)}
    if fold(name) not in columns:
        raise InputError(f"there is no concept {name!r}; {suggestion(name, columns)}")
    return columns[fold(name)]


def _index(concept: Concept, value: object, may_be_unknown: bool) -> int:
    if is_list_like(value):
        raise InputError(f"a correction of {concept.name} is a list; give one value for each image")
    index = UNKNOWN if pd.isna(value) else value_index(concept, str(value))
    if index is None or (index == UNKNOWN and not may_be_unknown):
        raise InputError(
            f"{concept.name} cannot be {value!r}; choose from {', '.join(concept.values)}"
        )
    return index


def _for_each_image(corrections: Mapping[Any, Any], images: Sequence[str]) -> list[Any]:
    given = {Path(str(image)): own for image, own in corrections.items()}
    if absent := given.keys() - set(map(Path, images)):
        raise InputError(f"a correction is for {min(absent)}, which is not among the images")
    return [given.get(Path(image)) for image in images]


def _by_concept(corrections: Corrections, images: Sequence[str]) -> dict[Any, Any]:
    if isinstance(corrections, pd.DataFrame):
        return corrections.to_dict("list")
    if isinstance(corrections, Mapping):
        if not any(isinstance(each, Mapping) for each in corrections.values()):
            return dict(corrections)
        corrections = _for_each_image(corrections, images)
    if not all(isinstance(each, Mapping | None) for each in corrections):
        raise InputError("give each image's corrections as {concept: value}, or None")
    return pd.DataFrame([each or {} for each in corrections], dtype=object).to_dict("list")


def known_values(corrections: Corrections | None, schema: Schema, images: Sequence[str]) -> Array:
    """(images, concepts) value indices, −1 where nothing is corrected."""
    known = np.full((len(images), len(schema)), UNKNOWN, dtype=np.int16)
    for name, given in _by_concept({} if corrections is None else corrections, images).items():
        column = concept_column(schema, str(name))
        concept = schema.concepts[column]
        if not is_list_like(given):
            indices = np.full(len(images), _index(concept, given, may_be_unknown=False))
        elif len(given) == len(images):
            indices = np.array([_index(concept, value, may_be_unknown=True) for value in given])
        else:
            raise InputError(f"{len(given)} corrections of {name!r} for {len(images)} images")
        earlier = known[:, column]
        if ((earlier != UNKNOWN) & (indices != UNKNOWN) & (earlier != indices)).any():
            raise InputError(f"{concept.name} is corrected twice, to different values; keep one")
        known[:, column] = np.maximum(earlier, indices)
    return known
