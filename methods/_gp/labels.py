"""Concept labels as regression targets (Milios et al., 2018): one latent channel per value."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema

DIRICHLET_NOISE = 0.01


def _log_normal(concentration: float) -> tuple[float, float]:
    """The mean and variance of the log-normal that matches Gamma(concentration, 1)."""
    variance = math.log(1 / concentration + 1)
    return math.log(concentration) - variance / 2, variance


CHOSEN_TARGET, CHOSEN_NOISE = _log_normal(1 + DIRICHLET_NOISE)
OTHER_TARGET, OTHER_NOISE = _log_normal(DIRICHLET_NOISE)


@dataclass(frozen=True, eq=False)
class Channels:
    """Where each concept's latent channels lie. A binary concept has two."""

    schema: Schema

    @cached_property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.schema.sizes) - self.schema.sizes)

    @cached_property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self.schema.sizes)), self.schema.sizes)

    @cached_property
    def groups(self) -> list[tuple[Array, Array]]:
        """Concepts with equally many values: their indices, and (concepts, values) channels."""
        alike = [np.flatnonzero(self.schema.sizes == size) for size in np.unique(self.schema.sizes)]
        return [
            (each, self.starts[each, None] + np.arange(self.schema.sizes[each[0]]))
            for each in alike
        ]

    def observe(self, annotations: Array, device: torch.device) -> tuple[Tensor, Tensor]:
        """(images, channels) targets and noise precisions. An unknown label has precision 0."""
        given = annotations[:, self.owners]
        chosen = given == np.arange(len(self.owners)) - self.starts[self.owners]
        targets = np.where(chosen, CHOSEN_TARGET, OTHER_TARGET)
        precisions = np.where(chosen, 1 / CHOSEN_NOISE, 1 / OTHER_NOISE) * (given >= 0)
        return torch.tensor(targets, device=device), torch.tensor(precisions, device=device)
