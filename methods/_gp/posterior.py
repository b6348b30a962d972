"""The posterior of many GPs that share an RBF kernel and differ in targets and noise."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from benchmark.methods._gp.labels import CHOSEN_NOISE, OTHER_NOISE

EXACT_UP_TO = 2_000
INDUCING_POINTS = 512
# A constant mean needs a prior only so that a concept without labels has one at all.
MEAN_PRIOR_PRECISION = 1e-6
_SMALLEST_VARIANCE = 1e-8
_JITTERS = (1e-8, 1e-7, 1e-6)


@dataclass(frozen=True)
class Kernel:
    """k(a, b) = variance · exp(−‖a − b‖² / 2 lengthscale²)."""

    lengthscale: float
    variance: float

    def __call__(self, left: Tensor, right: Tensor) -> Tensor:
        left, right = left.double() / self.lengthscale, right.double() / self.lengthscale
        exponent = torch.addmm(left.square().sum(1, keepdim=True) / -2, left, right.T)
        return exponent.sub_(right.square().sum(1) / 2).clamp_(max=0).exp_().mul_(self.variance)


def safe_cholesky(matrix: Tensor) -> Tensor:
    """L with L Lᵀ = matrix + jitter · I, for the least jitter that rounding errors allow."""
    root, failed = torch.linalg.cholesky_ex(matrix)
    for jitter in _JITTERS:
        if not failed.any():
            break
        identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
        matrix = matrix + (failed > 0)[..., None, None] * jitter * identity
        root, failed = torch.linalg.cholesky_ex(matrix)
    if failed.any():
        raise ArithmeticError("the kernel matrix is not positive definite")
    return torch.as_tensor(root)


def _batch_elements(device: torch.device) -> int:
    """How much to work on at once: a processor's cache, or a good share of a GPU."""
    return 2**19 if device.type == "cpu" else 2**26


class Posterior(ABC):
    """`points` is (n, d). `targets` and noise `precisions` are (n, channels) in float64."""

    def __init__(self, kernel: Kernel, points: Tensor, targets: Tensor, precisions: Tensor) -> None:
        self.kernel, self.points = kernel, points
        self._targets, self._precisions = targets, precisions
        self.anchors = self._factorise()
        # The constant mean that maximises the marginal likelihood, by generalised least squares.
        ones = torch.ones_like(targets)
        (of_targets, fit_targets), (of_ones, fit_ones) = self._solve(targets), self._solve(ones)
        self.constant = (precisions * (targets - fit_targets)).sum(0) / (
            (precisions * (ones - fit_ones)).sum(0) + MEAN_PRIOR_PRECISION
        )
        self._coefficients = of_targets - self.constant * of_ones

    @abstractmethod
    def _factorise(self) -> Tensor:
        """Prepare `_solve` and `_variance`, and return the points that predictions expand in."""

    @abstractmethod
    def _solve(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Under a zero mean: the weights on the anchors, and the fitted values at the points."""

    @abstractmethod
    def _variance(self, covariances: Tensor) -> Tensor:
        """(rows, channels) from the (anchors, rows) prior covariances."""

    def predict(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The (rows, channels) means and variances of the latent functions, in float32."""
        shape = self._targets.shape[1], len(inputs)
        mean, variance = (torch.empty(shape, device=inputs.device).T for _ in range(2))
        step = 512 if inputs.device.type == "cpu" else 8_192
        for start in range(0, len(inputs), step):
            rows = slice(start, start + step)
            covariances = self.kernel(self.anchors, inputs[rows])
            mean[rows] = torch.addmm(self.constant, covariances.T, self._coefficients)
            variance[rows] = self._variance(covariances).clamp_(min=_SMALLEST_VARIANCE)
        return mean, variance

    def deviations(self, inputs: Tensor, draws: int, seed: int) -> Tensor:
        """(draws, rows, channels) joint samples less their mean, by Matheron's rule.

        A prior function f, less the posterior mean given noisy labels of f, has the posterior's
        covariance.
        """
        generator, device = torch.Generator().manual_seed(seed), inputs.device

        def normals(rows: int) -> Tensor:
            shape = rows, self._targets.shape[1]
            return torch.randn(shape, generator=generator).to(device).double()

        places, anchors = torch.cat([self.anchors, inputs]), len(self.anchors)
        prior = self.kernel(places, places)
        prior.diagonal().add_(_JITTERS[0] * self.kernel.variance)
        root, covariances = safe_cholesky(prior), prior[anchors:, :anchors]
        noise_std = torch.where(self._precisions > 0, self._precisions.rsqrt(), 0)
        samples = []
        for _ in range(draws):
            function = root @ normals(len(places))
            labels = self._at_points(function[:anchors]) + noise_std * normals(len(self.points))
            samples.append((function[anchors:] - covariances @ self._solve(labels)[0]).float())
        return torch.stack(samples)

    def _at_points(self, at_anchors: Tensor) -> Tensor:
        """A function's values at the annotated points, from those at the anchors."""
        return at_anchors

    def leave_one_out(self) -> tuple[Tensor, Tensor]:
        """Each point's mean and variance with its own label divided out of the posterior."""
        mean, variance = (moment.double() for moment in self.predict(self.points))
        kept = (1 - self._precisions * variance).clamp(min=1e-6)
        return (self._targets + (mean - self._targets) / kept).float(), (variance / kept).float()


@dataclass(frozen=True)
class _Update:
    """A batch of channels, as low-rank changes to one of the two shared posteriors."""

    base: int
    channels: Tensor
    rows: Tensor
    """(channels, rank): the points whose noise differs from the base's."""
    matrix: Tensor
    """(channels, rank, rank), zero in the rows and columns that only pad the batch."""


class ExactPosterior(Posterior):
    """Two factorisations serve all channels, because Dirichlet noise takes only two values.

    Let Σ be the posterior covariance when every point has one of those values. A channel whose
    precisions differ from it by Δ on the points P has, by Woodbury's identity, the covariance
    Σ − Σ[:, P] (Σ[P, P] + Δ⁻¹)⁻¹ Σ[P, :]. Each channel starts from the nearer of the two.
    """

    _NOISES = (OTHER_NOISE, CHOSEN_NOISE)

    def _factorise(self) -> Tensor:
        gram = self.kernel(self.points, self.points)
        identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
        self._inverses = [
            torch.cholesky_inverse(safe_cholesky(gram + noise * identity)) for noise in self._NOISES
        ]
        self._covariances = [
            noise * identity - noise**2 * inverse
            for noise, inverse in zip(self._NOISES, self._inverses, strict=True)
        ]
        self._gram = gram
        self._updates = list(self._low_rank_updates())
        return self.points

    def _low_rank_updates(self) -> Iterator[_Update]:
        changes = torch.stack([self._precisions.T - 1 / noise for noise in self._NOISES])
        differs = changes.abs() > 1e-9
        ranks, bases = (values.cpu() for values in differs.sum(dim=2).min(dim=0))
        for base, covariance in enumerate(self._covariances):
            waiting = torch.nonzero(bases == base)[:, 0]
            waiting = waiting[ranks[waiting].argsort(descending=True, stable=True)]
            while len(waiting):
                rank = max(int(ranks[waiting[0]]), 1)
                size = max(_batch_elements(covariance.device) // (rank * max(rank, 512)), 1)
                channels, waiting = waiting[:size].to(covariance.device), waiting[size:]
                rows = (~differs[base, channels]).byte().argsort(dim=1, stable=True)[:, :rank]
                real = differs[base, channels].gather(1, rows)
                pairs = real[:, :, None] & real[:, None, :]
                diagonal = torch.where(real, 1 / changes[base, channels].gather(1, rows), 1.0)
                inner = covariance[rows[:, :, None], rows[:, None, :]] * pairs
                matrix = torch.linalg.inv_ex(inner + torch.diag_embed(diagonal)).inverse * pairs
                yield _Update(base, channels, rows, matrix)

    def _solve(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        weighted = (self._precisions * targets).T
        fitted = torch.empty_like(weighted)
        for update in self._updates:
            covariance, own = self._covariances[update.base], weighted[update.channels]
            correction = update.matrix @ (own @ covariance).gather(1, update.rows)[:, :, None]
            fitted[update.channels] = (
                own.scatter_add(1, update.rows, -correction[:, :, 0]) @ covariance
            )
        return self._precisions * (targets - fitted.T), fitted.T

    def _variance(self, covariances: Tensor) -> Tensor:
        spans, variances = [], []
        for noise, inverse in zip(self._NOISES, self._inverses, strict=True):
            # The large terms cancel here, in float64. What is left is small enough for float32.
            weights = inverse @ covariances
            variances.append((self.kernel.variance - (weights * covariances).sum(0)).float())
            spans.append(weights.float().mul_(noise))
        variance = covariances.new_empty(
            self._targets.shape[1], covariances.shape[1], dtype=torch.float32
        )
        for update in self._updates:
            span = spans[update.base].index_select(0, update.rows.flatten())
            span = span.view(*update.rows.shape, -1)
            change = (update.matrix.float() @ span).mul_(span).sum(dim=1)
            variance[update.channels] = variances[update.base] - change
        return variance.T


class InducingPosterior(Posterior):
    """The optimal variational posterior on evenly spaced inducing points (Titsias, 2009)."""

    def _factorise(self) -> Tensor:
        count = min(INDUCING_POINTS, len(self.points))
        anchors = self.points[torch.linspace(0, len(self.points) - 1, count).round().long()]
        identity = torch.eye(count, dtype=torch.float64, device=anchors.device)
        root = safe_cholesky(self.kernel(anchors, anchors) + 1e-8 * self.kernel.variance * identity)
        self._whiten = torch.linalg.solve_triangular(root, identity, upper=False)
        self._features = self._whiten @ self.kernel(anchors, self.points)
        shared = [self._features @ self._features.T / noise for noise in ExactPosterior._NOISES]
        self._covariances = identity.new_empty(self._targets.shape[1], count, count)
        for channel, precisions in enumerate(self._precisions.T):
            changes = torch.stack([precisions - 1 / noise for noise in ExactPosterior._NOISES])
            base = int((changes.abs() > 1e-9).sum(dim=1).argmin())
            rows = changes[base].abs() > 1e-9
            changed = self._features[:, rows]
            precision = identity + shared[base] + (changed * changes[base, rows]) @ changed.T
            self._covariances[channel] = torch.cholesky_inverse(safe_cholesky(precision))
        return anchors

    def _solve(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        evidence = (self._features @ (self._precisions * targets)).T[:, :, None]
        weights = (self._covariances @ evidence)[:, :, 0].T
        return self._whiten.T @ weights, self._features.T @ weights

    def _variance(self, covariances: Tensor) -> Tensor:
        features = self._whiten @ covariances
        unexplained = self.kernel.variance - features.square().sum(dim=0)
        size = max(_batch_elements(features.device) // features.numel(), 1)
        explained = [
            (part @ features).mul_(features).sum(1) for part in self._covariances.split(size)
        ]
        return torch.cat(explained).add_(unexplained).T.float()

    def _at_points(self, at_anchors: Tensor) -> Tensor:
        return self._features.T @ (self._whiten @ at_anchors)

    def leave_one_out(self) -> tuple[Tensor, Tensor]:
        # A label informs only the part of its point that the inducing points explain.
        mean, variance = (moment.double() for moment in self.predict(self.points))
        unexplained = (self.kernel.variance - self._features.square().sum(dim=0))[:, None]
        kept = (1 - self._precisions * (variance - unexplained)).clamp(min=1e-6)
        variance = (variance - unexplained) / kept + unexplained
        return (self._targets + (mean - self._targets) / kept).float(), variance.float()


def condition(kernel: Kernel, points: Tensor, targets: Tensor, precisions: Tensor) -> Posterior:
    solver = ExactPosterior if len(points) <= EXACT_UP_TO else InducingPosterior
    return solver(kernel, points, targets, precisions)
