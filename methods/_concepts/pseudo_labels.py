"""Guesses at the concept labels that nobody gave, from the nearest images that have them."""

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import UNKNOWN, Schema
from benchmark.methods._training.tensors import tensor

_LEAST_DISTANCE = 1e-6
_BLOCK_ROWS = 4_096


def _neighbours_mean(points: Tensor, sources: Tensor, values: Tensor, count: int) -> Tensor:
    """The mean of the `values` of each point's nearest sources, weighted by 1 / cosine distance."""
    cosines, nearest = (points @ sources.T).topk(min(count, len(sources)), dim=1)
    weights = 1 / ((1 - cosines).clamp(min=0) + _LEAST_DISTANCE)
    weights = weights / weights.sum(dim=1, keepdim=True)
    return (weights[:, :, None] * values[nearest]).sum(dim=1)


def neighbour_labels(points: Tensor, annotations: Array, schema: Schema, count: int) -> Tensor:
    """(images, activations) for `points` of length 1. NaN at answers, and without any."""
    device = str(points.device)
    annotated = annotations != UNKNOWN
    answers = tensor(schema.activations(annotations), device)
    guesses = torch.full_like(answers, torch.nan)
    # Concepts that are annotated on the same images have the same neighbours.
    by_images: dict[bytes, list[int]] = {}
    for concept in np.flatnonzero(annotated.any(axis=0) & ~annotated.all(axis=0)).tolist():
        by_images.setdefault(annotated[:, concept].tobytes(), []).append(concept)
    for concepts in by_images.values():
        has_them = annotated[:, concepts[0]]
        columns = tensor(np.flatnonzero(np.isin(schema.owners, concepts)), device)
        sources = tensor(np.flatnonzero(has_them), device)
        truth = answers[sources][:, columns]
        for rows in tensor(np.flatnonzero(~has_them), device).split(_BLOCK_ROWS):
            means = _neighbours_mean(points[rows], points[sources], truth, count)
            guesses[rows[:, None], columns] = means
    return guesses
