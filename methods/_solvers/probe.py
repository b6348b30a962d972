"""Ridge-penalised logistic and softmax regressions for all concepts at once."""

import copy
import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._concepts.layout import ConceptLayout
from benchmark.methods._concepts.losses import targets_and_mask
from benchmark.methods._concepts.prevalence import prior_logits
from benchmark.methods._solvers.axes import principal_axes
from benchmark.methods._training.scaling import ROUNDING
from benchmark.methods._training.tensors import array, tensor

# scikit-learn's C, for inputs of length 1.
C_GRID = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1_000.0, 3_000.0, 10_000.0, 100_000.0)
_FOLDS = 5
_ONE_FOLD_FROM = 2_000
_BIAS_PRECISION = 0.01
_MOST_STEPS = 100
_SEARCH_TOLERANCE, _FIT_TOLERANCE = 1e-2, 1e-3
_LONGEST_STEP = 8.0
"""In logits. Further than this, the curvature at a step's start says little."""
_SAFE_STEP = 1.0
"""A Newton step that moves no logit further than this always lowers the log loss."""
_MOST_HALVINGS = 10
_TINY = 1e-12


class Probes:
    """Each concept's regression on its own annotated rows: Σ losses + ‖weight‖² / 2C.

    Weights are (inputs, folds, activations). Logits and masks are (rows, folds, activations).
    """

    def __init__(
        self,
        inputs: Array,
        annotations: Array,
        schema: Schema,
        device: str,
        guesses: Tensor | None = None,
    ) -> None:
        """`guesses` are further (rows, activations) targets from 0 to 1, and NaN elsewhere."""
        self._layout = ConceptLayout(schema).to(device)
        targets, known = targets_and_mask(annotations, schema, device)
        if guesses is not None:
            targets, known = targets + guesses.nan_to_num(), known + ~guesses.isnan()
        self._targets, self._known = targets[:, None], known[:, None]
        self._prior = tensor(prior_logits(annotations, schema), device)
        points = tensor(inputs, device)
        self._centre = points.mean(dim=0)
        points = points - self._centre
        # The solution lies in the span of the rows, and in the eigenbasis of that span a
        # diagonal rescaling evens out the curvature.
        eigenvalues, self._basis = principal_axes(points)
        self._inputs = torch.cat([points @ self._basis, torch.ones_like(points[:, :1])], dim=1)
        self._eigenvalues = torch.cat([eigenvalues, eigenvalues.new_tensor([len(points)])])[
            :, None, None
        ]
        self._of_folds: dict[float, Tensor] = {}
        self._fixed_logits = self._prior
        self.held_out_loss = math.inf
        """That of the C which `cross_validate` has chosen."""

    def with_offsets(self, offsets: Array) -> Self:
        """The same regressions, with these (rows, activations) added to their logits."""
        shifted = copy.copy(self)
        shifted._fixed_logits = self._prior + tensor(offsets, self._prior.device)[:, None]
        return shifted

    def cross_validate(self, seed: int) -> float:
        """The C with the lowest held-out loss over all concepts."""
        held_out = self._held_out(seed)
        weights = None
        best = C_GRID[0]
        lowest = math.inf
        for c in C_GRID:
            weights = self._solve(c, self._known * ~held_out, weights, _SEARCH_TOLERANCE)
            logits = self._outputs(weights) + self._fixed_logits
            loss = float(self._losses(logits, self._known * held_out).sum())
            if loss >= lowest:
                break
            best, lowest = c, loss
            self._of_folds = {best: weights}
        self.held_out_loss = lowest
        return best

    def fit(self, c: float) -> tuple[Array, Array]:
        """(dimensions, activations) weights and (activations,) biases."""
        folds = self._of_folds.get(c)
        start = None if folds is None else folds.mean(dim=1, keepdim=True)
        solution = self._solve(c, self._known, start, _FIT_TOLERANCE)[:, 0]
        weight = self._basis @ solution[:-1]
        return array(weight), array(solution[-1] + self._prior - self._centre @ weight)

    def _held_out(self, seed: int) -> Tensor:
        """(rows, folds, 1): whether the fold leaves the row out."""
        rows = len(self._inputs)
        fold = tensor(np.random.default_rng(seed).permutation(rows) % _FOLDS, self._inputs.device)
        folds = torch.arange(_FOLDS if rows < _ONE_FOLD_FROM else 1, device=fold.device)
        return (fold[:, None] == folds)[:, :, None]

    def _outputs(self, weights: Tensor) -> Tensor:
        # BLAS is up to three times as fast with the narrow factor on the left.
        products = weights.flatten(1).T @ self._inputs.T
        return products.T.contiguous().view(-1, *weights.shape[1:])

    def _losses(self, logits: Tensor, mask: Tensor) -> Tensor:
        """(folds, concepts), summed over the rows."""
        losses = self._layout.log_losses(logits, self._targets)
        return (losses * self._layout.totals(mask).clamp(max=1)).sum(dim=0)

    def _derivatives(self, logits: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The loss's gradient in a concept's logits, and a and b of its Hessian diag(a) − bbᵀ."""
        probabilities = self._layout.probabilities(logits).mul_(mask)
        return probabilities.addcmul(self._targets, mask, value=-1), probabilities, probabilities

    def _restricted(self, direction: Tensor) -> Tensor:
        """Without the shift of all a softmax's logits, which the loss does not see."""
        return self._layout.centred(direction)

    def _solve(self, c: float, mask: Tensor, start: Tensor | None, tolerance: float) -> Tensor:
        """Preconditioned conjugate gradients, with a step length for each fold and concept.

        It ends when the decrease that is still expected is under `tolerance` times the summed
        curvature, which falls with the loss, so separable concepts are solved as well as others.
        """
        precision = torch.full_like(self._eigenvalues, 1 / c)
        precision[-1] = _BIAS_PRECISION
        weights = precision.new_zeros(len(precision), *mask.shape[1:]) if start is None else start
        logits = self._outputs(weights) + self._fixed_logits
        layout, inner = self._layout, self._inner
        direction = last_gradient = torch.zeros_like(weights)
        last_decrease = torch.ones_like(weights[0])
        for _ in range(_MOST_STEPS):
            errors, a, b = self._derivatives(logits, mask)
            curvatures = a.addcmul(b, b, value=-1).mean(dim=0).relu()
            gradient = precision * weights + (errors.flatten(1).T @ self._inputs).T.view_as(weights)
            scaled = self._restricted(gradient / (curvatures * self._eigenvalues + precision))
            decrease = inner(gradient, scaled)
            if decrease.mean() <= tolerance * len(mask) * curvatures.mean() + _TINY:
                break

            # Polak and Ribière's share of the last direction, then Newton's step along the new one.
            kept = (decrease - inner(last_gradient, scaled)).relu() / (last_decrease + _TINY)
            direction = kept * direction - scaled
            change = self._outputs(direction)
            shared = layout.spread(layout.totals(b * change).square().sum(dim=0))
            bend = (inner(a * change, change) - shared).relu()
            bend = bend + inner(precision * direction, direction)
            largest = change.abs().amax(dim=0, keepdim=True)
            reach = (inner(largest, largest) + _TINY).sqrt()
            limit = _LONGEST_STEP / reach
            step = (-inner(gradient, direction) / (bend + _TINY)).clamp(-limit, limit)
            if (step.abs() * reach).max() > _SAFE_STEP:
                step = self._descending(
                    step, (weights, logits), (direction, change), mask, precision
                )
            weights = weights + step * direction
            logits = logits.addcmul_(step, change)
            last_gradient, last_decrease = gradient, decrease
        if not (weights.isfinite().all() and self._losses(logits, mask).isfinite().all()):
            raise FloatingPointError(f"the probes' loss is not finite at C = {c:g}")
        return weights

    def _descending(
        self,
        step: Tensor,
        start: tuple[Tensor, Tensor],
        direction: tuple[Tensor, Tensor],
        mask: Tensor,
        precision: Tensor,
    ) -> Tensor:
        """`step`, halved for each fold and concept until it does not raise the objective.

        `start` and `direction` each hold weights, and the logits that go with them.
        """

        def objective(length: Tensor) -> Tensor:
            weights, logits = (a.addcmul(length, b) for a, b in zip(start, direction, strict=True))
            penalty = self._inner(precision * weights, weights) / 2
            return self._layout.spread(self._losses(logits, mask)) + penalty

        highest = objective(torch.zeros_like(step)) * (1 + ROUNDING)
        for _ in range(_MOST_HALVINGS):
            overshoots = objective(step) > highest
            if not overshoots.any():
                break
            step = torch.where(overshoots, step / 2, step)
        return step

    def _inner(self, left: Tensor, right: Tensor) -> Tensor:
        """(folds, activations): each concept's inner product, copied for its activations."""
        return self._layout.spread(self._layout.totals((left * right).sum(dim=0)))
