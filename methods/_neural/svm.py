"""Linear SVMs for all activations at once, each against the rest, with Platt's probabilities."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from benchmark.methods._neural.examples import Examples
from benchmark.methods._neural.layout import ConceptLayout
from benchmark.methods._neural.start import Linear
from benchmark.methods._parts.numerics import array, minimise, tensor
from benchmark.methods._parts.probe import Probes

_MARGIN = 2.0
_FOLDS = 4


@dataclass(frozen=True, eq=False)
class Svms:
    outputs: Linear
    strength: float
    slope: Tensor
    intercepts: Tensor
    """slope · output + intercept is an activation's logit."""


class _SquaredHinge(Probes):
    """The probes' solver and cross-validation under another loss."""

    def _loss(self, weights: Tensor, mask: Tensor) -> Tensor:
        # (2 − margin)² / 8 has the log loss's slope and curvature at 0, so the same C's suit it.
        margins = (2 * self._targets[:, None] - 1) * self._logits(weights)
        return ((_MARGIN - margins).relu().square() * mask).sum() / (2 * _MARGIN**2)

    def held_out_outputs(self, strength: float, seed: int) -> Tensor:
        """(rows, activations) outputs, each row's from SVMs that have not seen it."""
        rows = len(self._inputs)
        fold = tensor(np.random.default_rng(seed).permutation(rows) % _FOLDS, self._inputs.device)
        held_out = (fold[:, None] == torch.arange(_FOLDS, device=fold.device))[:, :, None]
        weights = self._solve(strength, self._known[:, None] * ~held_out, None, 1e-4)
        return (self._logits(weights) * held_out).sum(dim=1)


def fit_svms(examples: Examples, layout: ConceptLayout) -> Svms:
    data, rows = examples.data, examples.annotated_rows
    annotations = data.annotations[data.annotated_rows]
    solver = _SquaredHinge(array(examples.points[rows]), annotations, data.schema, data.device)
    strength = solver.cross_validate(data.seed)
    weight, bias = solver.fit(strength)

    outputs, known = solver.held_out_outputs(strength, data.seed), examples.known[rows]
    log_slope = outputs.new_zeros((), requires_grad=True)
    intercepts = outputs.new_zeros(layout.width, requires_grad=True)

    def platt_loss() -> Tensor:
        losses = layout.log_losses(log_slope.exp() * outputs + intercepts, known.values)
        prior = (log_slope.square() + intercepts.square().sum()) / 2
        return ((losses * known.concepts).sum() + prior) / len(rows)

    minimise(platt_loss, [log_slope, intercepts], steps=20, tolerance=1e-4)
    linear = Linear(tensor(weight.T, data.device), tensor(bias, data.device))
    return Svms(linear, strength, log_slope.detach().exp(), intercepts.detach())
