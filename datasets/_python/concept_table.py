"""An array or a DataFrame of concept values, as a schema and value indices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from benchmark._common import Array, suggestion
from benchmark.datasets._schema import UNKNOWN, Concept, Schema
from benchmark.datasets._table.cells import (
    MAX_CATEGORIES,
    categories,
    is_yes_or_no,
    known_cells,
    token,
    value_index,
)


def _as_frame(table: Any, rows: int, argument: str) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame | pd.Series):
        # As objects, or NumPy would turn the numbers and NaN beside a text into text.
        table = np.asarray(table, dtype=None if hasattr(table, "dtype") else object)
        if table.ndim not in (1, 2):
            raise ValueError(f"`{argument}` must be (images, concepts), not {table.shape}")
    frame = pd.DataFrame(table).rename(columns=str)
    if len(frame) != rows:
        raise ValueError(
            f"`{argument}` has {len(frame)} rows and X has {rows}; give NaN for unknown"
        )
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"`{argument}` has two columns called {twice!r}")
    return frame


def _concept(name: str, column: "pd.Series[Any]") -> Concept:
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    counts = column.value_counts(sort=False)
    texts = {str(value): count for value, count in counts.items()}
    known = known_cells(texts)
    words = [token(value) for value in categories(known)]
    if "-1" in words and not declared:
        raise ValueError(
            f"the concept {name!r} holds -1, which may be no or unknown; "
            "write NaN for unknown, and 0 for no"
        )
    if is_yes_or_no(words):
        return Concept.binary(name)
    # A Categorical lists its values, so that "NA" or "-" is one of them.
    values = tuple(texts) if declared else categories(known)
    numbers = pd.to_numeric(pd.Series(words), errors="coerce")
    if not declared and numbers.notna().all():
        if not all(word.isdecimal() for word in words):
            raise ValueError(f"the concept {name!r} holds numbers that name no category")
        values = tuple(words)
    if not 2 <= len(values) <= MAX_CATEGORIES:
        raise ValueError(
            f"the concept {name!r} has {len(values)} distinct values, not 2 to {MAX_CATEGORIES}; "
            "a pandas Categorical can list values that no image has yet"
        )
    return Concept.categorical(name, values)


def _indices(concept: Concept, column: "pd.Series[Any]") -> Array:
    codes, distinct = pd.factorize(column)
    indices = []
    for value in map(str, distinct):
        index = value_index(concept, value)
        if index is None:
            raise ValueError(
                f"the concept {concept.name!r} has no value {value}; its values are "
                f"{', '.join(concept.values)}, and NaN is unknown"
            )
        indices.append(index)
    return np.array([*indices, UNKNOWN], dtype=np.int16)[codes]  # NaN has the code -1.


def read_concepts(table: Any, rows: int) -> tuple[Schema, Array]:
    frame = _as_frame(table, rows, "concepts")
    if not len(frame.columns):
        raise ValueError("`concepts` has no columns")
    schema = Schema(tuple(_concept(name, frame[name]) for name in frame.columns))
    return schema, np.stack([_indices(each, frame[each.name]) for each in schema.concepts], axis=1)


def read_known(table: Any, rows: int, schema: Schema) -> Array:
    """A DataFrame may leave concepts out. An array has them all, in order."""
    frame = _as_frame(table, rows, "known")
    names: Sequence[str] = [concept.name for concept in schema.concepts]
    numbered = [str(position) for position in range(len(frame.columns))]
    if not isinstance(table, pd.DataFrame | pd.Series) or (
        list(frame.columns) == numbered and not set(numbered) <= set(names)
    ):
        if len(frame.columns) != len(names):
            raise ValueError(f"`known` has {len(frame.columns)} columns, for {len(names)} concepts")
        frame.columns = pd.Index(names)
    if unknown := set(frame.columns) - set(names):
        raise ValueError(
            f"`known` has a column {min(unknown)!r}; {suggestion(min(unknown), names)}"
        )
    known = np.full((rows, len(names)), UNKNOWN, dtype=np.int16)
    for position, concept in enumerate(schema.concepts):
        if concept.name in frame:
            known[:, position] = _indices(concept, frame[concept.name])
    return known
