"""The default solver: the exact posterior, with hyperparameters by leave-one-out."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._gp.labels import Channels
from benchmark.methods._gp.posterior import ExactPosterior, Kernel, Posterior, condition
from benchmark.methods._gp.scores import Mixing, ScoreDistribution
from benchmark.methods._gp.selection import fit_mixing, select_kernel
from benchmark.methods._training.tensors import array, tensor


@dataclass(frozen=True, eq=False)
class ClosedFormGp:
    posterior: Posterior
    annotations: Array
    mixing: Mixing
    spread: float
    """The factor on the latent variances."""
    exact_variances: bool = True

    @classmethod
    def fit(
        cls, points: Tensor, annotations: Array, schema: Schema, kernel: Kernel | None = None
    ) -> Self:
        channels = Channels(schema)
        observed = channels.observe(annotations, points.device)
        kernel = kernel or select_kernel(points, annotations, schema)[0]
        posterior = condition(kernel, points, *observed)
        mixing, spread = fit_mixing(channels, *posterior.leave_one_out(), *observed)
        return cls(posterior, annotations, mixing, spread, not posterior.is_costly)

    def predict(self, points: Tensor) -> ScoreDistribution:
        if not self.spread:
            mean = self.posterior.means(points, self.exact_variances)
            return self.mixing(mean, torch.zeros_like(mean))
        mean, variance = self.posterior.predict(points, self.exact_variances)
        return self.mixing(mean, variance.mul_(self.spread))

    def latent_samples(self, points: Tensor, draws: int, seed: int) -> Tensor:
        """(draws, points, channels). Each draw is one function, at all the points."""
        mean = self.posterior.means(points)
        return mean + math.sqrt(self.spread) * self.posterior.deviations(points, draws, seed)

    def details(self) -> dict[str, float | str]:
        exact = isinstance(self.posterior, ExactPosterior)
        return {
            "solver": "closed-form" if exact else "closed-form on inducing points",
            "lengthscale": self.posterior.kernel.lengthscale,
            "kernel_variance": self.posterior.kernel.variance,
            "spread": self.spread,
            "variances": "exact" if self.exact_variances else "diagonal updates",
        }

    def state(self) -> dict[str, Array]:
        kernel = self.posterior.kernel
        return {
            "points": array(self.posterior.points),
            "annotations": self.annotations,
            "scalars": np.array([kernel.lengthscale, kernel.variance, self.spread]),
            "exact_variances": np.array([self.exact_variances]),
            **{f"mixing_{n}": array(matrix) for n, matrix in enumerate(self.mixing.matrices)},
            **{f"offset_{n}": array(offset) for n, offset in enumerate(self.mixing.offsets)},
        }

    @classmethod
    def from_state(cls, state: dict[str, Array], schema: Schema) -> Self:
        channels = Channels(schema)
        lengthscale, variance, spread = state["scalars"].tolist()
        observed = channels.observe(state["annotations"], torch.device("cpu"))
        posterior = condition(Kernel(lengthscale, variance), tensor(state["points"]), *observed)
        matrices, offsets = (
            [tensor(state[f"{part}_{n}"]) for n in range(len(channels.groups))]
            for part in ("mixing", "offset")
        )
        mixing = Mixing(channels, matrices, offsets)
        return cls(
            posterior, state["annotations"], mixing, spread, bool(state["exact_variances"].item())
        )
