"""Copies and near copies, and the splits that they lie in."""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmark._common import Array
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._health.report import Finding
from benchmark.datasets._names import counted, listing

_SETS_SHOWN = 10
# In shades of 255, between thumbnails. Saving again or scaling stays within these.
_COARSE_TOLERANCE, _MEAN_TOLERANCE = 4.0, 2.0
# Smooth or finely grained pictures all have the same thumbnail, so the difference must also be
# small beside the thumbnail's own variation.
_LARGEST_SHARE_OF_VARIATION = 0.06
_COARSE_SIDE = 4
# A picture with this many close neighbours is one of a kind that all look alike, as drawings do.
_CROWD = 6


def _named(dataset: ConceptDataset, sets: Sequence[Sequence[int]], by: Array, sign: str) -> str:
    described = [
        listing([f"{dataset.ids[row]} ({by[row]})" for row in rows], 3, sign) for rows in sets
    ]
    return listing(described, _SETS_SHOWN, "; ")


def copy_findings(
    dataset: ConceptDataset, sets: Sequence[Sequence[int]], thing: str
) -> Iterator[Finding]:
    """`sets` holds the rows that share a `thing`: a picture or an embedding."""
    if sets and len(sets[0]) == len(dataset):
        yield Finding("copies", f"every row has the same {thing}", refused=True)
        return
    if torn := [rows for rows in sets if len(set(dataset.split[rows])) > 1]:
        parts = [dataset.split[rows].tolist() for rows in torn]
        seen = sum(each.count("test") for each in parts if "train" in each)
        yield Finding(
            "copies",
            f"copies of {counted(len(torn), thing)} lie in more than one split, and {seen:,} of "
            f"{counted(len(dataset.rows('test')), 'test image')} are also in training: "
            + _named(dataset, torn, dataset.split, " = "),
        )
    if disputed := [rows for rows in sets if len(set(dataset.labels[rows])) > 1]:
        classes = np.array(dataset.classes, dtype=object)[dataset.labels]
        yield Finding(
            "copies",
            f"copies of {counted(len(disputed), thing)} differ in their class: "
            + _named(dataset, disputed, classes, " = "),
        )


def _coarse(thumbnails: Array) -> Array:
    step = thumbnails.shape[1] // _COARSE_SIDE
    cells = thumbnails.reshape(-1, _COARSE_SIDE, step, _COARSE_SIDE, step * 3)
    return np.asarray(cells.sum(axis=(2, 4), dtype=np.float32) / (3 * step**2)).reshape(
        len(cells), -1
    )


def near_copies(dataset: ConceptDataset, thumbnails: Array, exact: Array) -> Iterator[Finding]:
    """Test pictures that are a training picture saved again or scaled. `exact` hashes pixels."""
    from scipy.spatial import KDTree

    train, test = dataset.rows("train"), dataset.rows("test")
    test = test[~np.isin(exact[test], exact[train])]
    coarse = _coarse(thumbnails)
    distances, nearest = KDTree(coarse[train]).query(
        coarse[test], k=[1, _CROWD], p=np.inf, distance_upper_bound=_COARSE_TOLERANCE
    )
    close = np.isfinite(distances[:, 0]) & np.isinf(distances[:, 1])
    pairs = []
    for row, other in zip(test[close], train[nearest[close, 0]], strict=True):
        picture = thumbnails[row].astype(np.float32)
        difference = np.sqrt(np.mean((picture - thumbnails[other]) ** 2))
        variation = np.sqrt(picture.var(axis=(0, 1)).mean())
        if difference < min(_MEAN_TOLERANCE, _LARGEST_SHARE_OF_VARIATION * variation):
            pairs.append([other, row])
    if pairs:
        yield Finding(
            "copies",
            f"{counted(len(pairs), 'test picture')} may be a training picture saved again or "
            f"scaled: {_named(dataset, pairs, dataset.split, ' ~ ')}",
        )
