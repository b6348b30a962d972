"""Seeded splits and subsamples that depend on ids, not on row order or library versions."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from benchmark._common import Array

SPLITS = ("train", "val", "test")


def shuffled(keys: Sequence[str], purpose: str) -> Array:
    """The positions of `keys` in an order that looks random and is the same everywhere."""
    ranks = [hashlib.sha256(f"{purpose}:{key}".encode()).digest() for key in keys]
    return np.array(sorted(range(len(keys)), key=ranks.__getitem__), dtype=np.int64)


def split_by_group(
    groups: Sequence[str], labels: Array, shares: tuple[float, float, float] = (0.7, 0.1, 0.2)
) -> Array:
    """A split name per row. Groups stay whole, and each class keeps close to the shares."""
    members: dict[str, list[int]] = defaultdict(list)
    for row, group in enumerate(groups):
        members[group].append(row)
    names = list(members)
    wanted = np.array(shares)
    given: dict[int, Array] = defaultdict(lambda: np.zeros(len(SPLITS)))
    split = np.empty(len(groups), dtype="<U5")
    for position in shuffled(names, "split"):
        rows = members[names[position]]
        counts = given[int(labels[rows].min())]
        neediest = int(np.argmax(wanted * (counts.sum() + len(rows)) - counts))
        counts[neediest] += len(rows)
        split[rows] = SPLITS[neediest]
    return split


def carve_validation(split: Array, groups: Sequence[str], labels: Array) -> Array:
    """Move an eighth of the training rows to validation."""
    train = np.flatnonzero(split == "train")
    carved = split.astype("<U5")
    carved[train] = split_by_group(
        [groups[row] for row in train.tolist()], labels[train], (0.875, 0.125, 0.0)
    )
    return carved
