"""Ridge-penalised logistic and softmax regressions for all concepts at once."""

import math

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._parts.numerics import (
    array,
    concept_losses,
    minimise,
    prior_logits,
    targets_and_mask,
    tensor,
)

# scikit-learn's C, for inputs of length 1.
STRENGTHS = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1_000.0, 3_000.0, 10_000.0, 100_000.0)
_FOLDS = 5
_ONE_FOLD_FROM = 2_000
_BIAS_PRECISION = 0.01
_TYPICAL_CURVATURE = 0.05


def _principal_axes(points: Tensor) -> tuple[Tensor, Tensor]:
    """Squared singular values and (dimensions, axes) directions, from the smaller Gram matrix."""
    few_rows = len(points) < points.shape[1]
    gram = points @ points.T if few_rows else points.T @ points
    strengths, axes = (part.to(points.device) for part in torch.linalg.eigh(gram.cpu()))
    real = strengths > 1e-6 * strengths[-1].abs()
    strengths, axes = strengths[real], axes[:, real]
    return strengths, points.T @ axes / strengths.sqrt() if few_rows else axes


class Probes:
    """Each concept's regression on its own annotated rows."""

    def __init__(self, inputs: Array, annotations: Array, schema: Schema, device: str) -> None:
        self._schema = schema
        self._targets, self._known = targets_and_mask(annotations, schema, device)
        self._prior = tensor(prior_logits(annotations, schema), device)
        points = tensor(inputs, device)
        self._centre = points.mean(dim=0)
        points = points - self._centre
        # The solution lies in the span of the rows, and in the eigenbasis of that span a
        # diagonal rescaling evens out the curvature.
        strengths, self._basis = _principal_axes(points)
        self._inputs = torch.cat([points @ self._basis, torch.ones_like(points[:, :1])], dim=1)
        self._strengths = torch.cat([strengths, strengths.new_tensor([len(points)])])

    def _logits(self, weights: Tensor) -> Tensor:
        """(rows, folds, activations) from (inputs, folds, activations) weights."""
        return (self._inputs @ weights.flatten(1)).view(-1, *weights.shape[1:]) + self._prior

    def _loss(self, weights: Tensor, mask: Tensor) -> Tensor:
        return (
            concept_losses(self._logits(weights), self._targets[:, None], self._schema) * mask
        ).sum()

    def _solve(
        self, strength: float, mask: Tensor, start: Tensor | None, tolerance: float
    ) -> Tensor:
        precision = torch.full_like(self._strengths, 1 / strength)
        precision[-1] = _BIAS_PRECISION
        unit = (_TYPICAL_CURVATURE * self._strengths + precision).rsqrt()[:, None, None]
        free = unit.new_zeros(len(unit), *mask.shape[1:]) if start is None else start / unit
        free.requires_grad_()

        def loss() -> Tensor:
            weights = free * unit
            return (
                self._loss(weights, mask) + (precision[:, None, None] * weights.square()).sum() / 2
            )

        problems = mask.shape[1] * len(self._schema)
        minimise(loss, [free], steps=150, tolerance=tolerance * problems * len(mask))
        return free.detach() * unit

    def cross_validate(self, seed: int) -> float:
        """The C with the lowest held-out log loss over all concepts."""
        rows = len(self._inputs)
        fold = tensor(np.random.default_rng(seed).permutation(rows) % _FOLDS, self._inputs.device)
        folds = torch.arange(_FOLDS if rows < _ONE_FOLD_FROM else 1, device=fold.device)
        held_out = (fold[:, None] == folds)[:, :, None]
        weights, best, lowest = None, STRENGTHS[0], math.inf
        for strength in STRENGTHS:
            weights = self._solve(strength, self._known[:, None] * ~held_out, weights, 1e-5)
            loss = float(self._loss(weights, self._known[:, None] * held_out))
            if loss >= lowest:
                break
            best, lowest = strength, loss
        return best

    def fit(self, strength: float) -> tuple[Array, Array]:
        """(dimensions, activations) weights and (activations,) biases."""
        solution = self._solve(strength, self._known[:, None], None, 1e-6)[:, 0]
        weight = self._basis @ solution[:-1]
        return array(weight), array(solution[-1] + self._prior - self._centre @ weight)
