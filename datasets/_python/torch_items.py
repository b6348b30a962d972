"""A map-style torch `Dataset`, or any sequence of such items. torch is never imported here."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from benchmark._common import Array, InputError
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._python.assembly import assemble, named_parts

_ITEMS = "(image, label, concepts) or (image, concepts, label), with a vector of concepts"


def _fetch(parts: Sequence[Any], row: int) -> Any:
    for part in parts:
        if row < len(part):
            break
        row -= len(part)
    picture = part[row][0]
    if isinstance(picture, Image.Image | np.ndarray):
        return picture
    samples = np.asarray(picture)
    if samples.ndim != 3:
        return samples
    if samples.dtype.kind == "f":
        if samples.min() < 0 or samples.max() > 1:
            raise InputError(
                "a picture's values are outside 0 to 1; leave out Normalize, since each backbone "
                "has its own"
            )
        samples = np.rint(samples * 255).astype(np.uint8)
    return samples.transpose(1, 2, 0)


def _label_and_concepts(item: Any) -> tuple[Any, Array]:
    if isinstance(item, tuple | list) and len(item) == 3:
        label, concepts = sorted((np.asarray(each) for each in item[1:]), key=np.ndim)
        if (label.ndim, concepts.ndim) == (0, 1):
            return label.item(), concepts
    raise InputError(f"from_torch takes items of {_ITEMS}")


def from_torch(
    given: Any, concepts: Sequence[str] | None, classes: Sequence[str] | None, name: str
) -> ConceptDataset:
    by_split = named_parts(given)
    parts = list(by_split.values())
    for part in parts:
        if not (hasattr(part, "__getitem__") and hasattr(part, "__len__") and len(part)):
            raise InputError(
                f"from_torch takes a map-style Dataset that has items, not a {type(part).__name__}"
            )
    items = (_label_and_concepts(part[row]) for part in parts for row in range(len(part)))
    labels, vectors = zip(*items, strict=True)
    table = pd.DataFrame(np.stack(vectors))
    if concepts is not None:
        if len(concepts) != table.shape[1]:
            raise InputError(f"{name}: has {table.shape[1]} concepts, and {len(concepts)} names")
        table.columns = pd.Index(concepts)
    column = pd.Series(labels)
    if classes is not None:
        if not column.isin(range(len(classes))).all():
            raise InputError(f"{name}: its labels are not the numbers of {len(classes)} classes")
        column = pd.Series(pd.Categorical.from_codes(column.astype(int), pd.Index(classes)))
    sizes = {split: len(part) for split, part in by_split.items()}
    return assemble(name, sizes, partial(_fetch, parts), column, table)
