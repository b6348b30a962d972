"""Random forests of shallow regression trees, from binned scores to a 0/1 target.

A split into L and R gains (y_L − n_L · y / n)² · n / (n_L · n_R), its fall in squared error, where
n counts a node's bootstrap draws and y the positive ones. The trees of a forest split on much
the same rows, so they grow together: one sparse product gives a histogram for each of them.

Rows are sampled and leaf sizes estimated in LightGBM's way. Stored scores rest on that, and any
other way would move them by up to 0.02.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array

from ._arrays import Array

TREES = 10
MIN_LEAF = 5
# A small table's leaves are smaller, so that it has room for this many.
_LEAST_LEAVES = 20
_LEAST_GAIN = 1e-5
_DRAWN_SHARE = 1 - 1 / math.e
# How often a bootstrap draws a row, given that it does: a Poisson count of at least 1.
_DRAWS = np.array([n for n in range(1, 7) for _ in range(720 // math.factorial(n))], np.float32)
_ROWS_PER_STREAM = 1_024


def _uniform_15_bits(seeds: Array, count: int) -> Array:
    """(seeds, count) outputs of the generator x ← 214013 x + 2531011 mod 2³²."""
    powers = np.cumprod(np.full(count, 214_013, np.uint32), dtype=np.uint32)
    increments = np.cumsum(np.append(np.uint32(1), powers[:-1]), dtype=np.uint32) * 2_531_011
    return np.asarray((seeds.astype(np.uint32)[:, None] * powers + increments) >> 16 & 0x7FFF)


def bootstrap_draws(rows: int, seed: int) -> Array:
    """(TREES, rows): how often each tree draws each row."""
    first_seed = int(_uniform_15_bits(np.array([seed]), 2)[0, 1]) % 0x7FFF
    sizes = np.diff([*range(0, rows, _ROWS_PER_STREAM), rows])
    streams = _uniform_15_bits(first_seed + np.arange(len(sizes)), TREES * _ROWS_PER_STREAM)
    by_tree = [each[: TREES * n].reshape(TREES, n) for each, n in zip(streams, sizes, strict=True)]
    drawn = np.hstack(by_tree) < _DRAWN_SHARE * 0x8000
    times = _DRAWS[np.random.RandomState(seed).randint(len(_DRAWS), size=(TREES, rows))]
    return np.asarray(drawn * times)


@dataclass(eq=False)
class Forest:
    splits: Array
    """(scores,) how often each was split on."""
    gains: Array
    estimates: Array
    """(images,) the mean of the trees' predictions."""


class Forests:
    """Fits forests to the `fitted` rows of (images, scores) bin `codes`, on common samples.

    Every step works on one node of each tree. `members` is the (TREES, images) mask of the images
    that reach it, drawn or not. A histogram is (2, bins, scores × TREES): the node's negative and
    its positive draws.
    """

    def __init__(self, codes: Array, fitted: Array, depth: int, seed: int) -> None:
        self.fitted, self._depth = fitted, depth
        self._by_score = np.ascontiguousarray(codes.T)
        self._bins = int(codes.max()) + 1
        self._width = codes.shape[1]
        rows = int(fitted.sum())
        self._slots = codes * np.int32(self._width) + np.arange(self._width, dtype=np.int32)
        self._draws = np.zeros((TREES, len(codes)), dtype=np.float32)
        self._draws[:, fitted] = bootstrap_draws(rows, seed)
        self._is_drawn = self._draws > 0
        self._least_images = min(MIN_LEAF, max(1, rows // _LEAST_LEAVES))
        # Room for `_gains`, which would spend half its time on getting fresh memory.
        self._room = np.empty((4, self._bins, self._width * TREES), np.float32)
        self._neighbours = [pair for table in self._room[:3] for pair in pairwise(table)]
        self._all_draws = self._histogram(self._is_drawn, np.zeros_like(fitted))[0]

    def fit(self, target: Array) -> Forest:
        """`target` is an (images,) mask."""
        forest = Forest(np.zeros(self._width), np.zeros(self._width), np.zeros(len(target)))
        histogram = self._histogram(self._is_drawn & target, target)
        np.subtract(self._all_draws, histogram[1], out=histogram[0])
        self._grow(forest, target, np.ones_like(self._is_drawn), histogram, self._depth)
        return forest

    def _histogram(self, members: Array, target: Array) -> Array:
        rows = np.flatnonzero((members & self._is_drawn).any(axis=0))
        size = self._bins * self._width
        slots = self._slots[rows]
        slots += target[rows, None] * np.int32(size)
        starts = np.arange(0, slots.size + 1, self._width, dtype=np.int32)
        ones = np.ones(slots.size, np.float32)
        in_slot = csc_array((ones, slots.ravel(), starts), (2 * size, len(rows)))
        draws = self._draws[:, rows] * members[:, rows]
        return np.asarray(in_slot @ draws.T).reshape(2, self._bins, -1)

    def _gains(self, histogram: Array, images: Array) -> Array:
        """(bins, scores, TREES): each split's gain times n, and 0 if a leaf would be too small."""
        count = np.maximum(histogram[:, :, :TREES].sum(axis=(0, 1)), 1)
        images, count = np.tile(np.array([images, count], dtype=np.float32), self._width)
        drawn, positive, estimated_images, gains = self._room
        np.add(histogram[0], histogram[1], out=drawn)
        positive[:] = histogram[1]
        np.rint(np.multiply(drawn, images / count, out=estimated_images), out=estimated_images)
        # From here on they count all bins on the left. This is several times as fast as `cumsum`.
        for below, above in self._neighbours:
            above += below
        most = estimated_images[-1] - self._least_images
        least = estimated_images[-1] - images + self._least_images
        too_small = (estimated_images > most) | (estimated_images < least)
        # In whole numbers, so that the mirror image of a score ties with it exactly.
        spare = estimated_images
        np.multiply(drawn, positive[-1], out=gains)
        gains -= np.multiply(positive, count, out=spare)
        gains *= gains
        np.multiply(drawn, np.subtract(count, drawn, out=spare), out=spare)
        np.copyto(spare, np.inf, where=too_small | (spare == 0))
        gains /= spare
        return np.asarray(gains.reshape(self._bins, self._width, TREES))

    def _add_leaves(self, forest: Forest, members: Array, totals: Array) -> None:
        """`totals` is (2, TREES), the leaves' negative and positive draws."""
        means = totals[1] / np.maximum(totals.sum(axis=0), 1)
        forest.estimates += means @ members.astype(np.float32) / TREES

    def _grow(
        self, forest: Forest, target: Array, members: Array, histogram: Array, depth: int
    ) -> None:
        totals = histogram[:, :, :TREES].sum(axis=1)
        trees = np.arange(TREES)
        if not (totals.all(axis=0) & members.any(axis=1)).any():
            return self._add_leaves(forest, members, totals)
        images = [np.count_nonzero(drawn) for drawn in members & self._is_drawn]
        gains = self._gains(histogram, np.array(images))
        # Ties go to the first score, and to its last bin.
        scores = gains.max(axis=0).argmax(axis=0)
        edges = self._bins - 1 - gains[::-1, scores, trees].argmax(axis=0)
        best = gains[edges, scores, trees] / np.maximum(totals.sum(axis=0), 1)
        splits = (best > _LEAST_GAIN) & members.any(axis=1)
        np.add.at(forest.splits, scores[splits], 1)
        np.add.at(forest.gains, scores[splits], best[splits])
        if not splits.all():
            self._add_leaves(forest, members & ~splits[:, None], totals)
            members = members & splits[:, None]

        chosen = histogram[:, :, scores * TREES + trees]
        left = (chosen * (np.arange(self._bins)[:, None] <= edges)).sum(axis=1)
        on_left = self._by_score[scores] <= edges.astype(np.uint8)[:, None]
        if depth == 1:
            self._add_leaves(forest, members & on_left, left)
            return self._add_leaves(forest, members & ~on_left, totals - left)
        left_is_smaller = 2 * left.sum(axis=0) <= totals.sum(axis=0)
        smaller = members & (on_left == left_is_smaller[:, None])
        larger = members & ~smaller
        # Only the smaller child is counted. The larger has what is left of its parent's counts.
        of_smaller = self._histogram(smaller, target)
        histogram -= of_smaller
        self._grow(forest, target, smaller, of_smaller, depth - 1)
        return self._grow(forest, target, larger, histogram, depth - 1)
