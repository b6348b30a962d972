"""The paper's solver: a sparse variational GP per concept, trained by Adam on the ELBO."""

from dataclasses import dataclass
from typing import Self
from unittest import mock

import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._gp.labels import Channels
from benchmark.methods._gp.scores import Mixing, ScoreDistribution

# linear_operator asks for torch.jit.script as it loads, which later releases of torch lack. The
# few functions that it would compile work as they are.
with mock.patch.object(torch.jit, "script", lambda function: function, create=True):
    import gpytorch

_SMALLEST_RATE = 1e-7


class ConceptSvgp(gpytorch.models.ApproximateGP):
    """One concept's latent GPs and their mixing matrix, initialised as in Appendix D."""

    def __init__(self, points: Tensor, values: int) -> None:
        batch = torch.Size([values])
        distribution = gpytorch.variational.CholeskyVariationalDistribution(len(points), batch)
        super().__init__(
            gpytorch.variational.VariationalStrategy(
                self, points, distribution, learn_inducing_locations=True
            )
        )
        self.mean_module = gpytorch.means.ConstantMean(batch_shape=batch)
        self.covar_module = gpytorch.kernels.ScaleKernel(
            gpytorch.kernels.RBFKernel(batch_shape=batch), batch_shape=batch
        )
        self.covar_module.base_kernel.lengthscale = 1.41
        self.covar_module.outputscale = 1.0
        self.mixing = torch.nn.Parameter(torch.eye(values))

    def forward(self, points: Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(
            self.mean_module(points), self.covar_module(points)
        )

    def negative_elbo(self, points: Tensor, targets: Tensor, precisions: Tensor) -> Tensor:
        latent = self(points)
        mean, variance = latent.mean.T @ self.mixing, latent.variance.T @ self.mixing.square()
        misfit = (precisions * ((targets - mean).square() + variance)).sum() / 2
        return torch.as_tensor(misfit + self.variational_strategy.kl_divergence().sum()) / len(
            points
        )

    def train_on(self, points: Tensor, targets: Tensor, precisions: Tensor, steps: int) -> None:
        """Appendix F's schedule."""
        optimiser = torch.optim.Adam(self.parameters(), lr=0.01)
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.8, patience=80)
        self.train()
        for _ in range(steps):
            optimiser.zero_grad()
            loss = self.negative_elbo(points, targets, precisions)
            loss.backward()
            optimiser.step()
            schedule.step(loss.item())
            if optimiser.param_groups[0]["lr"] < _SMALLEST_RATE:
                break
        self.eval()


@dataclass(frozen=True, eq=False)
class VariationalGp:
    models: list[ConceptSvgp]
    mixing: Mixing

    @classmethod
    def fit(cls, points: Tensor, annotations: Array, schema: Schema, steps: int) -> Self:
        channels = Channels(schema)
        targets, precisions = (
            each.float() for each in channels.observe(annotations, points.device)
        )
        models = []
        for start, size in zip(channels.starts, channels.schema.sizes.tolist(), strict=True):
            rows = precisions[:, start] > 0
            own = slice(start, start + size)
            model = ConceptSvgp(points[rows] if rows.any() else points[:1], size).to(points.device)
            if rows.any():
                model.train_on(points[rows], targets[rows, own], precisions[rows, own], steps)
            models.append(model.eval())
        return cls._of(models, channels)

    @classmethod
    def _of(cls, models: list[ConceptSvgp], channels: Channels) -> Self:
        matrices = [
            torch.stack([models[concept].mixing.detach() for concept in concepts])
            for concepts, _ in channels.groups
        ]
        return cls(models, Mixing(channels, matrices, [m.new_zeros(m.shape[:2]) for m in matrices]))

    @torch.no_grad()
    def predict(self, points: Tensor) -> ScoreDistribution:
        means, variances = [], []
        for block in points.split(1_024):
            latents = [(q.mean, q.variance) for q in (model(block) for model in self.models)]
            means.append(torch.cat([mean for mean, _ in latents]).T)
            variances.append(torch.cat([variance for _, variance in latents]).T)
        return self.mixing(torch.cat(means), torch.cat(variances))

    @torch.no_grad()
    def latent_samples(self, points: Tensor, draws: int, seed: int) -> Tensor:
        """(draws, points, channels). Each draw is one function, at all the points."""
        generator = torch.Generator().manual_seed(seed)
        samples = []
        for model in self.models:
            normals = torch.randn(draws, len(model.mixing), len(points), generator=generator)
            samples.append(model(points).rsample(base_samples=normals.to(points.device)))
        return torch.cat(samples, dim=1).mT

    def details(self) -> dict[str, float | str]:
        return {"solver": "svgp"}

    def state(self) -> dict[str, Array]:
        parameters = torch.nn.ModuleList(self.models).state_dict()
        return {f"svgp.{name}": value.cpu().numpy() for name, value in parameters.items()}

    @classmethod
    def from_state(cls, state: dict[str, Array], schema: Schema) -> Self:
        models = [
            ConceptSvgp(
                torch.tensor(state[f"svgp.{n}.variational_strategy.inducing_points"]),
                len(concept.values),
            ).eval()
            for n, concept in enumerate(schema.concepts)
        ]
        together = torch.nn.ModuleList(models)
        together.load_state_dict(
            {name: torch.tensor(state[f"svgp.{name}"]) for name in together.state_dict()}
        )
        return cls._of(models, Channels(schema))
