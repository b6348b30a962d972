"""Leave-one-out means alone, which are all that the search for a kernel reads."""

from functools import cached_property

import torch
from torch import Tensor

from benchmark.methods._gp.labels import CHOSEN_NOISE, CHOSEN_TARGET, OTHER_NOISE, Channels
from benchmark.methods._gp.matrices import safe_cholesky
from benchmark.methods._gp.posterior import (
    MEAN_PRIOR_PRECISION,
    Kernel,
    condition,
    squared_distances,
)

_MANY_MISSING = 64
"""Rows without a label, per concept. From here on, one factorisation each is quicker."""


class LeftOutMeans:
    """`points` is (n, d). `targets` and noise `precisions` are (n, channels) in float64."""

    def __init__(
        self, channels: Channels, points: Tensor, targets: Tensor, precisions: Tensor
    ) -> None:
        self._channels, self._points = channels, points
        self._targets, self._precisions = targets, precisions
        # A GPU does better with the batched updates, whatever their rank.
        self._apart = points.is_cpu and (precisions == 0).sum() >= _MANY_MISSING * len(
            channels.owners
        )

    def __call__(self, kernel: Kernel) -> Tensor:
        """(n, channels). An entry without a label means nothing."""
        if self._apart:
            return self._concept_by_concept(kernel.at(self._distances))
        return condition(kernel, self._points, self._targets, self._precisions).leave_one_out()[0]

    @cached_property
    def _distances(self) -> Tensor:
        return squared_distances(self._points.double(), self._points.double())

    def _concept_by_concept(self, gram: Tensor) -> Tensor:
        gram.diagonal().add_(OTHER_NOISE)
        means = torch.zeros(self._targets.shape)
        for start, size in zip(self._channels.starts, self._channels.schema.sizes, strict=True):
            rows = self._precisions[:, start].nonzero()[:, 0]
            own = slice(start, start + size)
            root = safe_cholesky(_block(gram.index_select(0, rows), rows))
            # Transposed, so that the rows of the symmetric result lie together.
            means[rows, own] = _left_out(torch.cholesky_inverse(root).T, self._targets[rows, own])
        return means


def _block(rows: Tensor, columns: Tensor) -> Tensor:
    """`rows[:, columns]`, which is symmetric, in the column-major order that LAPACK reads."""
    return rows.gather(1, columns.expand(len(rows), -1)).T


def _left_out(shared: Tensor, targets: Tensor) -> Tensor:
    """For one concept's (rows, values) targets: t_i − (P (t − m))_i / P_ii, for each value.

    P = (gram + noise)⁻¹, and m = 1ᵀ P t / 1ᵀ P 1 is the constant mean. `shared` is Q, which is P
    under the larger noise. That falls by δ on the rows S that chose the value, so by Woodbury's
    identity P = Q + Vᵀ V, with V = L⁻¹ Q[S, :] and L Lᵀ = I / δ − Q[S, S].
    """
    # The large terms cancel here, in float64. L's condition number is under 3, so float32 will do.
    of_targets, of_ones = (targets.T @ shared).float(), shared.sum(dim=1).float()
    shared = shared.float()
    errors = []
    for is_chosen, of_own in zip(targets.T == CHOSEN_TARGET, of_targets, strict=True):
        chosen = is_chosen.nonzero()[:, 0]
        span = torch.cat(
            [shared.index_select(0, chosen), torch.stack([of_own, of_ones]).T[chosen]], 1
        )
        inner = _block(span, chosen).neg_()
        inner.diagonal().add_(1 / (OTHER_NOISE - CHOSEN_NOISE))
        solved = torch.linalg.solve_triangular(torch.linalg.cholesky(inner), span, upper=False)
        update = solved[:, :-2]
        (for_own, for_ones) = solved[:, -2:].T @ solved[:, :-2]
        weighted, weights = of_own + for_own, of_ones + for_ones
        constant = weighted.sum() / (weights.sum() + MEAN_PRIOR_PRECISION)
        errors.append(
            (weighted - constant * weights) / (shared.diagonal() + update.square().sum(0))
        )
    return targets.float() - torch.stack(errors, dim=1)
