"""The semi-supervised CBM (Hu et al., 2025): a CEM that is also aligned with pseudo-labels."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from benchmark.datasets import UNKNOWN
from benchmark.methods._contract import About
from benchmark.methods._neural.examples import Batch, Examples, Known
from benchmark.methods._neural.network import BLOCK_ROWS, Bottleneck, InputLayer
from benchmark.methods._training.tensors import tensor
from benchmark.methods.cem import Cem, CemNetwork

_LEAST_DISTANCE = 1e-6


def _neighbours_mean(points: Tensor, sources: Tensor, values: Tensor, count: int) -> Tensor:
    """The mean of the `values` of each point's nearest sources, weighted by 1 / cosine distance."""
    cosines, nearest = (points @ sources.T).topk(min(count, len(sources)), dim=1)
    weights = 1 / ((1 - cosines).clamp(min=0) + _LEAST_DISTANCE)
    weights = weights / weights.sum(dim=1, keepdim=True)
    return (weights[:, :, None] * values[nearest]).sum(dim=1)


def pseudo_labels(examples: Examples, neighbours: int) -> Known:
    """For each concept that an image lacks, the mean over its neighbours that do have it."""
    data, device = examples.data, examples.data.device
    annotated = data.annotations != UNKNOWN
    values = torch.zeros_like(examples.known.values)
    # Concepts that are annotated on the same images have the same neighbours.
    by_images: dict[bytes, list[int]] = {}
    for concept in np.flatnonzero(annotated.any(axis=0) & ~annotated.all(axis=0)).tolist():
        by_images.setdefault(annotated[:, concept].tobytes(), []).append(concept)
    for concepts in by_images.values():
        has_them = annotated[:, concepts[0]]
        columns = tensor(np.flatnonzero(np.isin(data.schema.owners, concepts)), device)
        sources = tensor(np.flatnonzero(has_them), device)
        points, truth = examples.points[sources], examples.known.values[sources][:, columns]
        for rows in tensor(np.flatnonzero(~has_them), device).split(BLOCK_ROWS):
            means = _neighbours_mean(examples.points[rows], points, truth, neighbours)
            values[rows[:, None], columns] = means
    return Known(values, tensor(~annotated & annotated.any(axis=0), device).float())


class SscbmNetwork(CemNetwork):
    def add_layers(self) -> None:
        super().add_layers()
        self.project = InputLayer(self.dimensions, self.config.embedding_size)

    def fit(self, examples: Examples) -> None:
        self._pseudo_labels = pseudo_labels(examples, self.config.neighbours)
        super().fit(examples)
        del self._pseudo_labels  # A row for each training image, and no part of the model.

    def loss(self, bottleneck: Bottleneck, batch: Batch) -> Tensor:
        """CEM's loss + that of ⟨projected image, concept vector⟩ against the pseudo-labels."""
        logits = (self.mixtures(bottleneck) * self.project(batch.points)[:, :, None]).sum(dim=1)
        alignment = self.concept_loss(logits, self._pseudo_labels[batch.rows])
        weight: float = self.config.alignment_weight
        return super().loss(bottleneck, batch) + weight * alignment


class Sscbm(Cem):
    name = "sscbm"
    about = About(
        description="A CEM that also learns from pseudo-labels.",
        citation="Hu et al., 2025",
        presets={"paper": {"start": "random", "embedding_size": 32}},
    )
    network_type = SscbmNetwork

    @dataclass(frozen=True)
    class Config(Cem.Config):
        neighbours: PositiveInt = 3
        alignment_weight: NonNegativeFloat = 0.5
