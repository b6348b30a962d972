"""How common each value is among the annotations."""

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema


def smoothed_prevalence(annotations: Array, schema: Schema) -> Array:
    """(activations,) shares of the annotations, with half a count added to every value."""
    truth = schema.activations(annotations)
    values = schema.sizes[schema.owners]
    return np.asarray((np.nansum(truth, axis=0) + 0.5) / ((truth >= 0).sum(axis=0) + values / 2))


def prior_logits(annotations: Array, schema: Schema) -> Array:
    """The logits whose `concept_probabilities` are the smoothed prevalences."""
    prevalence = smoothed_prevalence(annotations, schema)
    return np.asarray(np.log(prevalence) - schema.binary * np.log1p(-prevalence), dtype=np.float32)
