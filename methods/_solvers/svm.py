"""Linear SVMs for all activations at once, each against the rest, with Platt's probabilities."""

from dataclasses import dataclass

from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._concepts.platt import fit_platt
from benchmark.methods._solvers.probe import Probes
from benchmark.methods._training.tensors import array

_MARGIN = 2.0


@dataclass(frozen=True, eq=False)
class Svms:
    """An output is points @ weight + bias, and its logit is slope · output + intercept."""

    weight: Array
    bias: Array
    c: float
    slope: Array
    intercept: Array


class _SquaredHinge(Probes):
    """The probes' solver and cross-validation under another loss."""

    # (2 − margin)² / 8 has the log loss's slope and curvature at 0, so the same C's suit it.

    def _shortfalls(self, logits: Tensor, mask: Tensor) -> Tensor:
        return (_MARGIN - (2 * self._targets - 1) * logits).relu() * mask

    def _losses(self, logits: Tensor, mask: Tensor) -> Tensor:
        squares = self._shortfalls(logits, mask).square().sum(dim=0)
        return self._layout.totals(squares) / (2 * _MARGIN**2)

    def _derivatives(self, logits: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shortfalls = self._shortfalls(logits, mask)
        errors = (1 - 2 * self._targets) * shortfalls / _MARGIN**2
        return errors, shortfalls.sign() / _MARGIN**2, logits.new_zeros(())

    def _restricted(self, direction: Tensor) -> Tensor:
        return direction

    def held_out_outputs(self, c: float, seed: int) -> tuple[Tensor, Tensor]:
        """The rows that `cross_validate` left out, and their outputs from the other rows' SVMs."""
        rows, folds, _ = self._held_out(seed).nonzero(as_tuple=True)
        return rows, (self._outputs(self._of_folds[c]) + self._prior)[rows, folds]


def fit_svms(points: Array, annotations: Array, schema: Schema, device: str, seed: int) -> Svms:
    solver = _SquaredHinge(points, annotations, schema, device)
    c = solver.cross_validate(seed)
    weight, bias = solver.fit(c)
    rows, outputs = solver.held_out_outputs(c, seed)
    platt = fit_platt(array(outputs), annotations[rows.cpu().numpy()], schema, are_margins=True)
    return Svms(weight, bias, c, *platt)
