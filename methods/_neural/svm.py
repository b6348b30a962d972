"""Linear SVMs for all activations at once, each against the rest, with Platt's probabilities."""

from dataclasses import dataclass

from torch import Tensor

from benchmark.methods._neural.examples import Examples
from benchmark.methods._neural.start import Linear
from benchmark.methods._parts.layout import ConceptLayout
from benchmark.methods._parts.numerics import array, minimise, tensor
from benchmark.methods._parts.probe import Probes

_MARGIN = 2.0


@dataclass(frozen=True, eq=False)
class Svms:
    outputs: Linear
    strength: float
    slope: Tensor
    intercepts: Tensor
    """slope · output + intercept is an activation's logit."""


class _SquaredHinge(Probes):
    """The probes' solver and cross-validation under another loss."""

    # (2 − margin)² / 8 has the log loss's slope and curvature at 0, so the same C's suit it.

    def _shortfalls(self, logits: Tensor, mask: Tensor) -> Tensor:
        return (_MARGIN - (2 * self._targets - 1) * logits).relu() * mask

    def _loss(self, logits: Tensor, mask: Tensor) -> Tensor:
        return self._shortfalls(logits, mask).square().sum() / (2 * _MARGIN**2)

    def _derivatives(self, logits: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shortfalls = self._shortfalls(logits, mask)
        errors = (1 - 2 * self._targets) * shortfalls / _MARGIN**2
        return errors, shortfalls.sign() / _MARGIN**2, logits.new_zeros(())

    def _restricted(self, direction: Tensor) -> Tensor:
        return direction

    def held_out_outputs(self, strength: float, seed: int) -> tuple[Tensor, Tensor]:
        """The rows that `cross_validate` left out, and their outputs from the other rows' SVMs."""
        rows, folds, _ = self._held_out(seed).nonzero(as_tuple=True)
        return rows, (self._outputs(self._of_folds[strength]) + self._prior)[rows, folds]


def fit_svms(examples: Examples, layout: ConceptLayout) -> Svms:
    data, rows = examples.data, examples.annotated_rows
    annotations = data.annotations[data.annotated_rows]
    solver = _SquaredHinge(array(examples.points[rows]), annotations, data.schema, data.device)
    strength = solver.cross_validate(data.seed)
    weight, bias = solver.fit(strength)

    held_out, outputs = solver.held_out_outputs(strength, data.seed)
    known = examples.known[rows[held_out]]
    log_slope = outputs.new_zeros((), requires_grad=True)
    intercepts = outputs.new_zeros(layout.width, requires_grad=True)

    def platt_loss() -> Tensor:
        losses = layout.log_losses(log_slope.exp() * outputs + intercepts, known.values)
        prior = (log_slope.square() + intercepts.square().sum()) / 2
        return ((losses * known.concepts).sum() + prior) / len(outputs)

    minimise(platt_loss, [log_slope, intercepts], steps=20, tolerance=1e-4)
    linear = Linear(tensor(weight.T, data.device), tensor(bias, data.device))
    return Svms(linear, strength, log_slope.detach().exp(), intercepts.detach())
