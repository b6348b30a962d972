"""Heat maps from what each patch adds to each activation's score."""

from collections.abc import Callable

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema

_BLOCK_IMAGES = 32


def concept_maps(effects: Array, decisions: Array, schema: Schema) -> Array:
    """(images, concepts, rows, columns) weights, from (images, activations, rows, columns) effects.

    A yes/no concept's map shows what speaks for it, and a categorical one's what speaks for the
    value in the (images, activations) `decisions`. A patch below the picture's mean has weight 0.
    """
    starts = np.array([own.start for own in schema.slices])
    chosen = starts + schema.most_probable(decisions) * ~schema.binary[starts]
    maps = effects[np.arange(len(effects))[:, None], chosen]
    return np.asarray(np.maximum(maps - maps.mean(axis=(2, 3), keepdims=True), 0))


def maps_by_blocks(effects: Callable[[slice], Array], decisions: Array, schema: Schema) -> Array:
    """`concept_maps`, from the `effects` of a few images at a time."""
    starts = range(0, max(len(decisions), 1), _BLOCK_IMAGES)
    blocks = (slice(start, start + _BLOCK_IMAGES) for start in starts)
    return np.concatenate([concept_maps(effects(rows), decisions[rows], schema) for rows in blocks])


def onto_whole(effects: Array, boxes: Array) -> Array:
    """Effects on a grid over (images, 4) `boxes`, shared out over such a grid on the picture."""

    def overlaps(starts: Array, ends: Array, cells: int) -> Array:
        """(images, 1, the picture's cells, the box's): the share of the latter in the former."""
        edges = np.linspace(0, 1, cells + 1, dtype=np.float32)
        inner = (starts[:, None] + (ends - starts)[:, None] * edges).astype(np.float32)[:, None]
        covered = (np.clip(edges[:, None], inner[..., :-1], inner[..., 1:])) / np.diff(inner)
        return np.asarray(np.diff(covered, axis=1)[:, None])

    left, top, right, bottom = boxes.T
    rows, columns = effects.shape[2:]
    return np.asarray(overlaps(top, bottom, rows) @ effects @ overlaps(left, right, columns).mT)
