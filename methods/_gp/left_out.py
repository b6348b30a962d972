"""Leave-one-out means alone, which are all that the search for a kernel reads."""

from functools import cached_property

import torch
from torch import Tensor

from benchmark.methods._gp.labels import Channels
from benchmark.methods._gp.posterior import (
    MEAN_PRIOR_PRECISION,
    Kernel,
    condition,
    safe_cholesky,
    squared_distances,
)

_SPARSE_SHARE = 0.1
"""From this share of missing labels on, a channel is no longer near the shared posteriors."""


class LeftOutMeans:
    """`points` is (n, d). `targets` and noise `precisions` are (n, channels) in float64."""

    def __init__(
        self, channels: Channels, points: Tensor, targets: Tensor, precisions: Tensor
    ) -> None:
        self._channels, self._points = channels, points
        self._targets, self._precisions = targets, precisions
        # A GPU does better with the batched updates, whatever their rank.
        self._apart = points.is_cpu and (precisions == 0).double().mean() >= _SPARSE_SHARE

    def __call__(self, kernel: Kernel) -> Tensor:
        """(n, channels). An entry without a label means nothing."""
        if self._apart:
            return self._channel_by_channel(kernel.at(self._distances))
        return condition(kernel, self._points, self._targets, self._precisions).leave_one_out()[0]

    @cached_property
    def _distances(self) -> Tensor:
        return squared_distances(self._points.double(), self._points.double())

    def _channel_by_channel(self, gram: Tensor) -> Tensor:
        means = torch.zeros_like(self._targets.T)
        for start, size in zip(self._channels.starts, self._channels.sizes, strict=True):
            rows = self._precisions[:, start].nonzero()[:, 0]
            own = gram.index_select(0, rows).index_select(1, rows)
            for channel in range(start, start + size):
                noise = 1 / self._precisions[rows, channel]
                means[channel, rows] = _left_out(own, self._targets[rows, channel], noise)
        return means.T.float()


def _left_out(gram: Tensor, targets: Tensor, noise: Tensor) -> Tensor:
    """t_i − (P (t − m))_i / P_ii, where P = (gram + noise)⁻¹ and m = 1ᵀ P t / 1ᵀ P 1."""
    covariance = gram.clone()
    covariance.diagonal().add_(noise)
    identity = torch.eye(len(gram), dtype=gram.dtype)
    whiten = torch.linalg.solve_triangular(safe_cholesky(covariance), identity, upper=False)
    of_targets, of_ones = whiten @ targets, whiten.sum(dim=1)
    constant = of_ones @ of_targets / (of_ones @ of_ones + MEAN_PRIOR_PRECISION)
    errors = (of_targets - constant * of_ones) @ whiten / whiten.square_().sum(dim=0)
    return torch.as_tensor(targets - errors)
