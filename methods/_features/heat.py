"""Heat maps from what each patch adds to each activation's score."""

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema


def concept_maps(effects: Array, decisions: Array, schema: Schema) -> Array:
    """(images, concepts, rows, columns) weights, from (images, activations, rows, columns) effects.

    A yes/no concept's map shows what speaks for it, and a categorical one's what speaks for the
    value in the (images, activations) `decisions`. A patch below the picture's mean has weight 0.
    """
    starts = np.array([own.start for own in schema.slices])
    chosen = starts + schema.most_probable(decisions) * ~schema.binary[starts]
    maps = effects[np.arange(len(effects))[:, None], chosen]
    return np.asarray(np.maximum(maps - maps.mean(axis=(2, 3), keepdims=True), 0))
