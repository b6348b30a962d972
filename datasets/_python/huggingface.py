"""A dataset of Hugging Face's library, which is never imported here."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from benchmark._common import InputError, suggestion
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._python.assembly import assemble, named_parts


def _column(parts: Sequence[Any], name: str) -> "pd.Series[Any]":
    """A `ClassLabel` as its names. Its -1 is unknown."""
    cells = pd.Series([cell for part in parts for cell in part.with_format(None)[name]])
    if names := getattr(parts[0].features[name], "names", None):
        return pd.Series(pd.Categorical.from_codes(cells.fillna(-1).astype(int), names))
    if any(isinstance(cell, list | dict) for cell in cells):
        raise InputError(f"the column {name!r} holds lists; give each concept a column of its own")
    return cells


def _fetch(parts: Sequence[Any], column: str, row: int) -> Any:
    for part in parts:
        if row < len(part):
            break
        row -= len(part)
    return part[row][column]


def from_huggingface(
    given: Any, image: str, label: str, concepts: Sequence[str] | None, group: str | None, name: str
) -> ConceptDataset:
    by_split = named_parts(given)
    parts = list(by_split.values())
    for part in parts:
        if not (hasattr(part, "features") and hasattr(part, "__len__")):
            raise InputError(
                f"from_huggingface takes a Dataset or a DatasetDict, not a {type(part).__name__}"
            )
    columns = [each for each in parts[0].features if all(each in part.features for part in parts)]
    if concepts is None:
        concepts = [each for each in columns if each not in (image, label, group)]
    concepts = [concepts] if isinstance(concepts, str) else concepts
    for wanted in filter(None, [image, label, group, *concepts]):
        if wanted not in columns:
            raise InputError(f"{name}: has no column {wanted!r}; {suggestion(wanted, columns)}")
    pictures = [part.with_format(None).select_columns([image]) for part in parts]
    groups = None
    if group:
        cells = _column(parts, group)
        groups = [f"row {n}" if pd.isna(cell) else str(cell) for n, cell in enumerate(cells)]
    return assemble(
        name,
        {split: len(part) for split, part in by_split.items()},
        partial(_fetch, pictures, image),
        _column(parts, label),
        pd.DataFrame({each: _column(parts, each) for each in concepts}),
        groups,
    )
