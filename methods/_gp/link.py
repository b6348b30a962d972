"""From regression outputs to logits, calibrated on the answers' leave-one-out predictions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._concepts.losses import concept_losses, targets_and_mask
from benchmark.methods._state import storable
from benchmark.methods._training.lbfgs import minimise
from benchmark.methods._training.tensors import array, tensor

_GAIN, _GAIN_STD, _OWN_GAIN_STD, _OFFSET_STD = 0.8, 0.5, 0.25, 0.5
_CROSS_STD = 0.25
_LEAST_VARIANCE = 0.02


def _discriminant(outputs: Array, variance: Array, prevalence: Array) -> tuple[Array, Array]:
    """The slope and intercept that linear discriminant analysis gives a least-squares output g.

    logit = logit(p) + (g − p − (1 − 2p) R² / 2) / variance, with R² = 1 − variance / (p (1 − p)).
    """
    explained = np.maximum(1 - variance / (prevalence * (1 - prevalence)), 0)
    slope = 1 / (variance + _LEAST_VARIANCE)
    return slope, slope * (outputs - prevalence - (1 - 2 * prevalence) * explained / 2)


@storable
@dataclass(frozen=True, eq=False)
class Link:
    """logits = (slope · outputs + intercept) @ mixing + offset."""

    slope: Array
    """(classes, activations), like `intercept`."""
    intercept: Array
    mixing: Array
    """(activations, activations), with a block for each concept: the paper's matrix A."""
    offset: Array

    def __call__(self, outputs: Array, labels: Array) -> Array:
        discriminants = self.slope[labels] * outputs + self.intercept[labels]
        flat = discriminants.reshape(-1, len(self.offset))
        return np.asarray(flat @ self.mixing + self.offset).reshape(discriminants.shape)

    @classmethod
    def fit(
        cls,
        left_out: Array,
        left_out_variance: Array,
        class_variance: Array,
        prevalence: Array,
        annotations: Array,
        schema: Schema,
    ) -> Self:
        """Variances are those of an answer around the output: of each row, and typical per class.

        A gain on the discriminant and an offset are fitted, each concept's near the common one.
        """
        discriminants = tensor(_discriminant(left_out, left_out_variance, prevalence)[1])
        targets, known = targets_and_mask(annotations, schema, "cpu")
        owners = tensor(schema.owners)
        prior = tensor(logit(prevalence))
        concepts = len(schema)
        identity = torch.eye(schema.width)
        between_values = (owners[:, None] == owners) & (identity == 0)
        # Parameters are in units of their prior spread, which keeps the problem well scaled.
        sizes = 1, concepts, schema.width, int(between_values.sum())
        common, own, shift, cross = (torch.zeros(size, requires_grad=True) for size in sizes)

        def mixing_and_offset() -> tuple[Tensor, Tensor]:
            gain = _GAIN * (_GAIN_STD * common / np.sqrt(concepts) + _OWN_GAIN_STD * own).exp()
            mixing = identity.masked_scatter(between_values, _CROSS_STD * cross)
            return mixing * gain[owners], prior + _OFFSET_STD * shift

        def loss() -> Tensor:
            mixing, offset = mixing_and_offset()
            misfit = concept_losses(discriminants @ mixing + offset, targets, schema) * known
            penalty = common.square() / concepts + torch.cat([own, shift, cross]).square().sum()
            return (misfit.sum() + penalty.sum() / 2) / concepts

        minimise(loss, [common, own, shift, cross], steps=20, tolerance=1e-4)
        slope, intercept = _discriminant(np.zeros(1), class_variance, prevalence)
        mixing, offset = map(array, mixing_and_offset())
        return cls(slope.astype(np.float32), intercept.astype(np.float32), mixing, offset)
