"""From regression outputs to logits, calibrated on the answers' leave-one-out predictions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._parts.numerics import (
    array,
    concept_losses,
    minimise,
    targets_and_mask,
    tensor,
)
from benchmark.methods._state import storable

_GAIN, _GAIN_STD, _OWN_GAIN_STD, _OFFSET_STD = 0.8, 0.5, 0.25, 0.5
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
    """logit = slope · output + intercept. Both are (classes, activations)."""

    slope: Array
    intercept: Array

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
        base = logit(prevalence)
        evidence = tensor(_discriminant(left_out, left_out_variance, prevalence)[1])
        targets, known = targets_and_mask(annotations, schema, "cpu")
        common, own, shift = (
            torch.zeros(size, requires_grad=True) for size in (1, len(schema), schema.width)
        )
        owners, prior = tensor(schema.owners), tensor(base)
        common_unit = _GAIN_STD / np.sqrt(len(schema))

        def gain_and_offset() -> tuple[Tensor, Tensor]:
            gain = _GAIN * (common_unit * common + _OWN_GAIN_STD * own).exp()
            return gain[owners], prior + _OFFSET_STD * shift

        def loss() -> Tensor:
            gain, offset = gain_and_offset()
            misfit = (concept_losses(gain * evidence + offset, targets, schema) * known).sum()
            penalty = (
                common.square().sum() / len(schema) + own.square().sum() + shift.square().sum()
            )
            return (misfit + penalty / 2) / len(schema)

        minimise(loss, [common, own, shift], steps=20, tolerance=1e-4)
        gain, offset = map(array, gain_and_offset())
        slope, at_zero = _discriminant(np.zeros(1), class_variance, prevalence)
        return cls((gain * slope).astype(np.float32), (gain * at_zero + offset).astype(np.float32))
