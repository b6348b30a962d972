"""The training data as tensors on the device, and the batches that are drawn from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import UNKNOWN, Schema
from benchmark.methods._contract import TrainingData
from benchmark.methods._neural.encoders import ImageEncoder
from benchmark.methods._training.tensors import tensor


@dataclass(frozen=True, eq=False)
class Known:
    """True concept values, where there are any: a batch's annotations, or a user's corrections."""

    values: Tensor
    """(images, activations) 0/1, and 0 where unknown."""
    concepts: Tensor
    """(images, concepts) 1 where the concept is known."""

    @classmethod
    def of(cls, annotations: Array, schema: Schema, device: str | torch.device) -> Self:
        values = tensor(schema.activations(annotations), device).nan_to_num()
        return cls(values, tensor(annotations != UNKNOWN, device).float())

    def __getitem__(self, rows: Tensor | slice) -> "Known":
        return Known(self.values[rows], self.concepts[rows])

    def only(self, chosen: Tensor) -> "Known":
        """What is known of the concepts that are `chosen`. Nothing else can become known."""
        return Known(self.values, self.concepts * chosen)


@dataclass(frozen=True, eq=False)
class Batch:
    rows: Tensor
    points: Tensor
    labels: Tensor
    known: Known
    annotated: slice
    """The rows that were drawn from the annotated images."""
    progress: float
    """The share of the training steps that lie before this one."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Points are what the network's encoder makes of the images."""

    data: TrainingData
    points: Tensor
    labels: Tensor
    known: Known
    annotated_rows: Tensor
    val_points: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, data: TrainingData, encoder: ImageEncoder) -> Self:
        return cls(
            data=data,
            points=encoder(data.train),
            labels=tensor(data.labels, data.device),
            known=Known.of(data.annotations, data.schema, data.device),
            annotated_rows=tensor(data.annotated_rows, data.device),
            val_points=encoder(data.val),
        )

    def batches(self, steps: int, any_rows: int, annotated_rows: int) -> Iterator[Batch]:
        """Each has `any_rows` of all the images, then `annotated_rows` of the annotated ones."""
        everything = torch.arange(len(self.points), device=self.points.device)
        if len(self.annotated_rows) == len(everything):
            any_rows, annotated_rows = 0, any_rows + annotated_rows
        first = _shuffled_epochs(everything, steps, any_rows)
        second = _shuffled_epochs(self.annotated_rows, steps, annotated_rows)
        annotated = slice(first.shape[1], None)
        for step, rows in enumerate(torch.cat([first, second], dim=1)):
            yield Batch(
                rows=rows,
                points=self.points.index_select(0, rows),
                labels=self.labels[rows],
                known=self.known[rows],
                annotated=annotated,
                progress=step / steps,
            )


def _shuffled_epochs(rows: Tensor, steps: int, size: int) -> Tensor:
    """(steps, size) of `rows`, each as often as any other. The order is the same on any device."""
    size = min(size, len(rows))
    epochs = math.ceil(steps * size / max(len(rows), 1))
    order = torch.rand(epochs, len(rows)).argsort(dim=1).flatten()[: steps * size]
    return rows[order.to(rows.device)].view(steps, size)
