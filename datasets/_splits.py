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
    groups: Sequence[str],
    labels: Array,
    shares: tuple[float, float, float] = (0.7, 0.1, 0.2),
    kept: Array | None = None,
) -> Array:
    """A split name per row. Groups stay whole, and each class keeps close to the shares.

    A row for which `kept` names a split stays there.
    """
    return np.asarray(np.array(SPLITS)[deal_groups(groups, labels, shares, kept)])


def deal_groups(
    groups: Sequence[str], labels: Array, shares: Sequence[float], kept: Array | None = None
) -> Array:
    """Each row's position in `shares`. A group goes to the part that its class lacks most."""
    members: dict[str, list[int]] = defaultdict(list)
    given: dict[int, list[int]] = defaultdict(lambda: [0] * len(shares))
    label_of = labels.tolist()
    chosen = [0] * len(groups)
    for row, part in enumerate([""] * len(groups) if kept is None else kept.tolist()):
        if part:
            chosen[row] = SPLITS.index(part)
            given[label_of[row]][chosen[row]] += 1
        else:
            members[groups[row]].append(row)
    names = list(members)
    for position in shuffled(names, "split").tolist():
        rows = members[names[position]]
        counts = given[min(label_of[row] for row in rows)]
        total = sum(counts) + len(rows)
        shortfall = [share * total - count for share, count in zip(shares, counts, strict=True)]
        neediest = shortfall.index(max(shortfall))
        counts[neediest] += len(rows)
        for row in rows:
            chosen[row] = neediest
    return np.array(chosen, dtype=np.intp)


def stratified_folds(groups: Sequence[str], labels: Array, count: int) -> Array:
    """Each row's fold, from 0. Groups stay whole, and may hold several classes.

    The largest group goes first, to the fold that has the least of its classes so far.
    """
    names, group_of = np.unique(groups, return_inverse=True)
    sizes = np.bincount(group_of)
    members = np.split(labels[np.argsort(group_of, kind="stable")], sizes.cumsum()[:-1])
    totals = np.bincount(labels)
    given = np.zeros((count, len(totals)), dtype=np.int64)
    fold_of = np.empty(len(names), dtype=np.intp)
    order = shuffled(names.tolist(), "folds")
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        own = members[group]
        crowding = (given[:, own] / totals[own] ** 2).sum(axis=1)
        fold_of[group] = np.lexsort([given.sum(axis=1), crowding])[0]
        np.add.at(given[fold_of[group]], own, 1)
    return np.asarray(fold_of[group_of])


def carve_validation(
    split: Array, groups: Sequence[str], labels: Array, kept: Array | None = None
) -> Array:
    """Move an eighth of the training rows to validation."""
    train = np.flatnonzero(split == "train")
    carved = split.astype("<U5")
    carved[train] = split_by_group(
        [groups[row] for row in train.tolist()],
        labels[train],
        (0.875, 0.125, 0.0),
        None if kept is None else kept[train],
    )
    return carved
