"""The columns by which a table that `annotate` wrote says where its values came from."""

from collections.abc import Sequence

import numpy as np

from benchmark._common import Array
from benchmark.datasets._names import fold, listing
from benchmark.datasets._pictures.images import ImageFiles
from benchmark.datasets._schema import UNKNOWN, Schema
from benchmark.datasets._table.sheet import Sheet, column_key

PICTURE_HASH = "picture_hash"
SOURCE, PROBABILITY = "source:", "probability:"


def is_provenance(name: str, sheet: Sheet) -> bool:
    if column_key(name) == column_key(PICTURE_HASH):
        return True
    prefix, colon, concept = fold(name).partition(":")
    has_values = concept in sheet or f"value:{concept}" in sheet
    return prefix + colon in (SOURCE, PROBABILITY) and has_values


def read_fill_ins(sheet: Sheet, schema: Schema, concepts: Array, notes: list[str]) -> Array | None:
    """(rows, concepts) whether a model made the value. None if no column says so."""
    sources = {
        n: SOURCE + c.name for n, c in enumerate(schema.concepts) if SOURCE + c.name in sheet
    }
    if not sources:
        return None
    filled_in = np.zeros(concepts.shape, dtype=bool)
    for position, name in sources.items():
        column = sheet.coded(name)
        is_model = np.array([fold(text) == "model" for text in column.texts])
        filled_in[:, position] = is_model[column.codes] & (concepts[:, position] != UNKNOWN)
    if filled_in.any():
        notes.append(
            f"{filled_in.sum():,} concept values are a model's fill-ins. `annotate` and `fit` "
            "leave them out, and so does `run` if the folder has answers"
        )
    return filled_in


def other_pictures(sheet: Sheet, ids: Sequence[str], images: ImageFiles) -> list[str]:
    """A problem if files no longer hold the pictures that their rows were written about."""
    if PICTURE_HASH not in sheet:
        return []
    rows = zip(ids, sheet.column(PICTURE_HASH), images.file_digests, strict=True)
    changed = [image for image, then, now in rows if then and fold(then) != now]
    text = (
        f"{listing(changed)}: renumbered or edited since this table was exported. Export it again; "
        f"if the pictures were only edited, deleting the column {PICTURE_HASH} also does"
    )
    return [text] if changed else []
