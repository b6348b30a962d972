"""Rows that hold the same picture or embedding, and keeping them in one split."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from benchmark._common import Array
from benchmark.datasets._embeddings import blocks

# A larger set would not fit into validation. It is a blank or a coarse feature, not a picture.
_LARGEST_SHARE_TIED = 0.1
# In shades of 255, between thumbnails. Saving again or scaling stays within these.
_COARSE_TOLERANCE = 4.0
_MEAN_TOLERANCE = 2.0
# Smooth or finely grained pictures all have the same thumbnail, so the difference must also be
# small beside the thumbnail's own variation.
_LARGEST_SHARE_OF_VARIATION = 0.06
_COARSE_SIDE = 4
_NEIGHBOURS = 8
_PROJECTIONS = 8
_ROWS_AT_ONCE = 4_096
# Of an embedding's length. bfloat16 moves it by 0.002, and float32 by 0.00000003.
_ROUNDING = 0.004
_FINE_ROUNDING = 1e-5
# With fewer dimensions, different pictures come as close as `_ROUNDING` by chance.
_FEWEST_DIMENSIONS = 8
_LARGEST_SHARE_OF_SPREAD = 0.02


def equal_rows(keys: Iterable[Hashable]) -> list[list[int]]:
    """The sets of two or more rows that share a key."""
    first_row: dict[Hashable, int] = {}
    later_rows: dict[int, list[int]] = defaultdict(list)
    for row, key in enumerate(keys):
        if (first := first_row.setdefault(key, row)) != row:
            later_rows[first].append(row)
    return [[first, *later] for first, later in sorted(later_rows.items())]


def equal_embeddings(embeddings: Array) -> list[list[int]]:
    # A fast checksum finds the candidates, and a hash that does not collide confirms them.
    checksums = (zlib.crc32(row) for block in blocks(embeddings) for row in block)
    candidates = sorted(row for rows in equal_rows(checksums) for row in rows)
    hashes = (hashlib.sha256(np.asarray(embeddings[row]).tobytes()).digest() for row in candidates)
    return [[candidates[position] for position in found] for found in equal_rows(hashes)]


def _near_sets(
    points: Array, radius: float, confirm: Callable[[Array, Array], Array]
) -> list[list[int]]:
    """Rows linked by pairs within `radius` in every coordinate, if `confirm` takes them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    # A tree cannot divide equal points, so each is compared with the first of its kind instead.
    keys = points @ np.random.RandomState(0).rand(points.shape[1])
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    distinct = points[first]
    tree = KDTree(distinct, balanced_tree=False)
    links = [np.empty((2, 0), dtype=np.int64)]
    for start in range(0, len(points), _ROWS_AT_ONCE):
        own = distinct[kind[start : start + _ROWS_AT_ONCE]]
        distances, nearest = tree.query(own, _NEIGHBOURS, p=np.inf, distance_upper_bound=radius)
        for found, others in zip(np.isfinite(distances).T, nearest.T, strict=True):
            pairs = np.stack([start + np.flatnonzero(found), first[others[found]]])
            pairs = pairs[:, pairs[0] != pairs[1]]
            links.append(pairs[:, confirm(pairs[0], pairs[1])])
    rows, others = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(rows)), (rows, others)), shape=(len(points), len(points)))
    return equal_rows(connected_components(graph, directed=False)[1].tolist())


def near_pictures(thumbnails: Array) -> list[list[int]]:
    """The sets of rows that are one picture, saved again or scaled."""
    step = thumbnails.shape[1] // _COARSE_SIDE
    cells = thumbnails.reshape(-1, _COARSE_SIDE, step, _COARSE_SIDE, step * 3)
    coarse = cells.sum(axis=(2, 4), dtype=np.float32) / (3 * step**2)

    def confirm(rows: Array, others: Array) -> Array:
        pictures = thumbnails[rows].astype(np.float32)
        difference = np.sqrt(((pictures - thumbnails[others]) ** 2).mean(axis=(1, 2, 3)))
        variation = np.sqrt(pictures.var(axis=(1, 2)).mean(axis=1))
        allowed = np.minimum(_MEAN_TOLERANCE, _LARGEST_SHARE_OF_VARIATION * variation)
        return np.asarray(difference < allowed)

    return _near_sets(coarse.reshape(len(cells), -1), _COARSE_TOLERANCE, confirm)


def near_embeddings(embeddings: Array) -> list[list[int]]:
    """The sets of rows that differ by no more than rounding.

    Along a Gaussian direction, a difference of length d is N(0, d^2). So a few such projections
    find the candidates, and their variance is the rows' mean squared distance from their mean.
    """
    width = embeddings.shape[1]
    directions = np.random.RandomState(0).randn(width, _PROJECTIONS).astype(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        points = np.concatenate([block @ directions for block in blocks(embeddings)], dtype=float)
    if not np.isfinite(points).all():
        return []
    # Medians, so that one wild row does not widen the tolerance.
    length = np.median(np.sqrt((points**2).mean(axis=1)))
    spread = np.median(np.sqrt(((points - np.median(points, axis=0)) ** 2).mean(axis=1)))
    rounding = _ROUNDING if width >= _FEWEST_DIMENSIONS else _FINE_ROUNDING
    tolerance = min(rounding * length, _LARGEST_SHARE_OF_SPREAD * spread)

    def confirm(rows: Array, others: Array) -> Array:
        differences = embeddings[rows].astype(np.float64) - embeddings[others]
        return np.asarray(np.linalg.norm(differences, axis=1) <= tolerance)

    return _near_sets(points, 4 * tolerance, confirm)


def tie_copies(groups: Sequence[str], copies: Iterable[Sequence[int]]) -> tuple[str, ...]:
    """`groups`, with those that share a picture joined under the first of their names."""
    joined_to: dict[str, str] = {}

    def root(group: str) -> str:
        while group in joined_to:
            group = joined_to[group]
        return group

    for rows in copies:
        if len(rows) <= max(3, _LARGEST_SHARE_TIED * len(groups)):
            first, *others = sorted({root(groups[row]) for row in rows})
            joined_to |= dict.fromkeys(others, first)
    return tuple(map(root, groups))
