"""Columns from any Python source, as a `ConceptDataset`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from benchmark._common import InputError
from benchmark.datasets import _copies as copies
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._pictures.in_memory import ImagesInMemory
from benchmark.datasets._python.concept_table import read_concepts
from benchmark.datasets._splits import SPLITS, carve_validation, split_by_group

_SPLIT_NAMES = {name: name for name in SPLITS} | dict.fromkeys(
    ("validation", "valid", "dev"), "val"
)


def named_parts(given: Any) -> dict[str, Any]:
    """By split. A single part is under "", since its split has yet to be drawn."""
    if not isinstance(given, Mapping):
        return {"": given}
    parts = {_SPLIT_NAMES.get(str(key).lower(), str(key)): part for key, part in given.items()}
    if "train" not in parts or len(parts) < len(given) or not parts.keys() <= set(SPLITS):
        raise InputError(
            f"the splits are {', '.join(map(str, given))}; give train, and at most one each of "
            "validation and test"
        )
    return {"": parts["train"]} if len(parts) == 1 else parts


def _classes(name: str, labels: "pd.Series[Any]", ids: Sequence[str]) -> pd.Categorical:
    if labels.isna().any():
        raise InputError(f"{name}: {ids[int(labels.isna().argmax())]} has no class; leave it out")
    return pd.Categorical(labels)


def assemble(
    name: str,
    sizes: Mapping[str, int],
    fetch: Callable[[int], Any],
    labels: "pd.Series[Any]",
    concepts: pd.DataFrame,
    groups: Sequence[str] | None = None,
) -> ConceptDataset:
    """`fetch` gives the picture or embedding of a row, counted through the splits of `sizes`."""
    ids = tuple(f"{split}/{n}".lstrip("/") for split, size in sizes.items() for n in range(size))
    classes = _classes(name, labels, ids)
    codes = classes.codes.astype(np.int64)
    try:
        schema, values = read_concepts(concepts, len(ids))
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error
    images = embeddings = None
    first = fetch(0)
    if isinstance(first, list | np.ndarray) and np.ndim(first) == 1:
        embeddings = np.array([fetch(row) for row in range(len(ids))], dtype=np.float32)
        equal = copies.equal_embeddings(embeddings)
    else:
        images = ImagesInMemory(fetch, np.arange(len(ids))).with_own_levels()
        if images.digest(0) != images.digests[0]:
            raise InputError(f"{name}: gives another picture each time; leave out its augmentation")
        equal = copies.equal_rows(images.digests)
    tied = copies.tie_copies(groups or ids, equal)
    split = np.repeat(list(sizes), list(sizes.values()))
    drawn: tuple[str, ...] = ()
    if "" in sizes:
        split, drawn = split_by_group(tied, codes), SPLITS
    elif "val" not in sizes:
        split, drawn = carve_validation(split, tied, codes), ("train", "val")
    return ConceptDataset(
        name=name,
        schema=schema,
        classes=tuple(map(str, classes.categories)),
        ids=ids,
        labels=codes,
        concepts=values,
        split=split,
        drawn=drawn,
        groups=tied if drawn == SPLITS and tied != ids else tuple(groups or ()) or None,
        images=images,
        embeddings=embeddings,
    )
