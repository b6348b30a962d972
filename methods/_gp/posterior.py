"""The posterior of many GPs that share an RBF kernel and differ in targets and noise."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from benchmark.methods._gp.labels import CHOSEN_NOISE, OTHER_NOISE
from benchmark.methods._gp.matrices import JITTERS, quasi_definite_inverse, safe_cholesky

EXACT_UP_TO = 2_000
INDUCING_POINTS = 512
# A constant mean needs a prior only so that a concept without labels has one at all.
MEAN_PRIOR_PRECISION = 1e-6
_SMALLEST_VARIANCE = 1e-8
_SAME_PRECISION = 1e-9
_LEAST_KEPT = 1e-6
"""Of a point's posterior precision, once its own label's is taken away."""
_COSTLY_UPDATES = 2**16
"""Entries in all channels' update matrices. Each costs a multiplication for every image."""


@dataclass(frozen=True)
class Kernel:
    """k(a, b) = variance · exp(−‖a − b‖² / 2 lengthscale²)."""

    lengthscale: float
    variance: float

    def __call__(self, left: Tensor, right: Tensor) -> Tensor:
        return self.at(squared_distances(left.double(), right.double()))

    def at(self, distances: Tensor) -> Tensor:
        """In float64, from squared distances."""
        return (distances.double() / (-2 * self.lengthscale**2)).exp_().mul_(self.variance)


def squared_distances(left: Tensor, right: Tensor) -> Tensor:
    lengths = [torch.linalg.vector_norm(each, dim=1).square() for each in (left, right)]
    distances = torch.addmm(lengths[0][:, None], left, right.T, alpha=-2)
    return distances.add_(lengths[1]).clamp_(min=0)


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
        self._fitted = fit_targets + self.constant * (1 - fit_ones)

    @abstractmethod
    def _factorise(self) -> Tensor:
        """Prepare `_solve` and `_variance`, and return the points that predictions expand in."""

    @abstractmethod
    def _solve(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Under a zero mean: the weights on the anchors, and the fitted values at the points."""

    @abstractmethod
    def _variance(self, covariances: Tensor) -> Tensor:
        """(channels, rows) from the (anchors, rows) prior covariances."""

    def predict(self, inputs: Tensor, exact: bool = True) -> tuple[Tensor, Tensor]:
        """The (rows, channels) means and variances of the latent functions, in float32.

        Unless `exact`, distances are taken in float32 and variances may be approximate.
        """
        shape = self._targets.shape[1], len(inputs)
        mean, variance = (torch.empty(shape, device=inputs.device) for _ in range(2))
        variance_of = self._variance if exact else self._approximate_variance
        for rows, covariances in self._prior_covariances(inputs, exact):
            mean[:, rows] = self._mean(covariances)
            variance[:, rows] = variance_of(covariances)
        return mean.T, variance.clamp_(min=_SMALLEST_VARIANCE).T

    def means(self, inputs: Tensor, exact: bool = True) -> Tensor:
        """Those of `predict`, at a fraction of its cost."""
        mean = torch.empty(self._targets.shape[1], len(inputs), device=inputs.device)
        for rows, covariances in self._prior_covariances(inputs, exact):
            mean[:, rows] = self._mean(covariances)
        return mean.T

    def _prior_covariances(self, inputs: Tensor, exact: bool) -> Iterator[tuple[slice, Tensor]]:
        """(anchors, rows), for one block of rows after another."""
        step = 512 if inputs.device.type == "cpu" else 8_192
        precision = torch.float64 if exact else torch.float32
        anchors = self.anchors.to(precision)
        for start in range(0, len(inputs), step):
            rows = slice(start, start + step)
            yield rows, self.kernel.at(squared_distances(anchors, inputs[rows].to(precision)))

    def _mean(self, covariances: Tensor) -> Tensor:
        return torch.addmm(self.constant[:, None], self._coefficients.T, covariances)

    @property
    def is_costly(self) -> bool:
        """Whether approximate variances would save most of a prediction's time."""
        return False

    def _approximate_variance(self, covariances: Tensor) -> Tensor:
        return self._variance(covariances)

    def deviations(self, inputs: Tensor, draws: int, seed: int) -> Tensor:
        """(draws, rows, channels) joint samples less their mean, by Matheron's rule.

        A prior function f, less the posterior mean given noisy labels of f, has the posterior's
        covariance.
        """
        generator = torch.Generator().manual_seed(seed)
        device = inputs.device

        def normals(rows: int) -> Tensor:
            shape = rows, self._targets.shape[1]
            return torch.randn(shape, generator=generator).to(device).double()

        places = torch.cat([self.anchors, inputs])
        anchors = len(self.anchors)
        prior = self.kernel(places, places)
        prior.diagonal().add_(JITTERS[0] * self.kernel.variance)
        root = safe_cholesky(prior)
        covariances = prior[anchors:, :anchors]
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

    @abstractmethod
    def leave_one_out(self) -> tuple[Tensor, Tensor]:
        """Each point's mean and variance with its own label divided out of the posterior."""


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
        changes = torch.stack([self._precisions.T - 1 / noise for noise in self._NOISES])
        ranks, bases = (changes.abs() > _SAME_PRECISION).sum(dim=2).cpu().min(dim=0)
        self._channels_of = [torch.nonzero(bases == base)[:, 0] for base in (0, 1)]
        self._updates = list(self._low_rank_updates(changes, ranks))
        return self.points

    def _low_rank_updates(self, changes: Tensor, ranks: Tensor) -> Iterator[_Update]:
        """`changes` is Δ, (bases, channels, points)."""
        differs = changes.abs() > _SAME_PRECISION
        for base, covariance in enumerate(self._covariances):
            waiting = self._channels_of[base]
            waiting = waiting[ranks[waiting].argsort(descending=True, stable=True)]
            while len(waiting):
                rank = max(int(ranks[waiting[0]]), 1)
                size = max(_batch_elements(covariance.device) // (rank * max(rank, 512)), 1)
                channels = waiting[:size].to(covariance.device)
                waiting = waiting[size:]
                rows = (~differs[base, channels]).byte().argsort(dim=1, stable=True)[:, :rank]
                real = differs[base, channels].gather(1, rows)
                pairs = real[:, :, None] & real[:, None, :]
                diagonal = torch.where(real, 1 / changes[base, channels].gather(1, rows), 1.0)
                inner = covariance[rows].gather(2, rows[:, None].expand(-1, rank, -1)).mul_(pairs)
                inner.diagonal(dim1=1, dim2=2).add_(diagonal)
                # It is positive definite where Δ > 0, and negative definite where Δ < 0.
                matrix = quasi_definite_inverse(inner).mul_(pairs)
                yield _Update(base, channels, rows, matrix)

    def _solve(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        weighted = (self._precisions * targets).T.contiguous()
        under_base = self._times_base_covariance(weighted)
        for update in self._updates:
            own = update.channels[:, None], update.rows
            weighted[own] -= (update.matrix @ under_base[own][:, :, None])[:, :, 0]
        fitted = self._times_base_covariance(weighted).T
        return self._precisions * (targets - fitted), fitted

    def _times_base_covariance(self, values: Tensor) -> Tensor:
        """Each row of the (channels, points) values times its own channel's Σ."""
        products = torch.empty_like(values)
        for channels, covariance in zip(self._channels_of, self._covariances, strict=True):
            products[channels] = values[channels] @ covariance
        return products

    def _under_bases(self, covariances: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """For each base, the (rows,) variances and the (points, rows) covariances Σ[:, rows]."""
        variances, spans = [], []
        for noise, inverse in zip(self._NOISES, self._inverses, strict=True):
            # The large terms cancel here, in float64. What is left is small enough for float32.
            weights = inverse @ covariances
            variances.append((self.kernel.variance - (weights * covariances).sum(0)).float())
            spans.append(weights.float().mul_(noise))
        return variances, spans

    def _updated(self, variances: list[Tensor], spans: list[Tensor]) -> Tensor:
        variance = variances[0].new_empty(self._targets.shape[1], len(variances[0]))
        for update in self._updates:
            span = spans[update.base].index_select(0, update.rows.flatten())
            span = span.view(*update.rows.shape, -1)
            change = (update.matrix.to(span.dtype) @ span).mul_(span).sum(dim=1)
            variance[update.channels] = variances[update.base] - change
        return variance

    def _variance(self, covariances: Tensor) -> Tensor:
        return self._updated(*self._under_bases(covariances))

    @property
    def is_costly(self) -> bool:
        return sum(update.matrix.numel() for update in self._updates) > _COSTLY_UPDATES

    @cached_property
    def _update_diagonals(self) -> Tensor:
        """(channels, points)."""
        diagonals = torch.zeros(self._targets.T.shape, device=self.points.device)
        for update in self._updates:
            diagonal = update.matrix.diagonal(dim1=1, dim2=2)
            diagonals[update.channels[:, None], update.rows] = diagonal.float()
        return diagonals

    def _approximate_variance(self, covariances: Tensor) -> Tensor:
        """With only the diagonal of each update, which makes all channels one matrix product."""
        variances, spans = self._under_bases(covariances)
        variance = variances[0].new_empty(self._targets.shape[1], len(variances[0]))
        for channels, base, span in zip(self._channels_of, variances, spans, strict=True):
            variance[channels] = base - self._update_diagonals[channels] @ span.square_()
        # No channel knows more than one that has the smaller noise at every point.
        return variance.clamp_(min=variances[1])

    def leave_one_out(self) -> tuple[Tensor, Tensor]:
        spans = [covariance.float() for covariance in self._covariances]
        variance = self._updated([span.diagonal() for span in spans], spans).T.double()
        kept = (1 - self._precisions * variance).clamp(min=_LEAST_KEPT)
        mean = self._targets + (self._fitted - self._targets) / kept
        return mean.float(), (variance.clamp(min=_SMALLEST_VARIANCE) / kept).float()


class InducingPosterior(Posterior):
    """The optimal variational posterior on evenly spaced inducing points (Titsias, 2009)."""

    def _factorise(self) -> Tensor:
        count = min(INDUCING_POINTS, len(self.points))
        anchors = self.points[torch.linspace(0, len(self.points) - 1, count).round().long()]
        identity = torch.eye(count, dtype=torch.float64, device=anchors.device)
        root = safe_cholesky(
            self.kernel(anchors, anchors) + JITTERS[0] * self.kernel.variance * identity
        )
        self._whiten = torch.linalg.solve_triangular(root, identity, upper=False)
        self._features = self._whiten @ self.kernel(anchors, self.points)
        shared = [self._features @ self._features.T / noise for noise in ExactPosterior._NOISES]
        self._covariances = identity.new_empty(self._targets.shape[1], count, count)
        for channel, precisions in enumerate(self._precisions.T):
            changes = torch.stack([precisions - 1 / noise for noise in ExactPosterior._NOISES])
            base = int((changes.abs() > _SAME_PRECISION).sum(dim=1).argmin())
            rows = changes[base].abs() > _SAME_PRECISION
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
        return torch.cat(explained).add_(unexplained).float()

    def _at_points(self, at_anchors: Tensor) -> Tensor:
        values: Tensor = self._features.T @ (self._whiten @ at_anchors)
        return values

    def leave_one_out(self) -> tuple[Tensor, Tensor]:
        # A label informs only the part of its point that the inducing points explain.
        mean, variance = (moment.double() for moment in self.predict(self.points))
        unexplained = (self.kernel.variance - self._features.square().sum(dim=0))[:, None]
        kept = (1 - self._precisions * (variance - unexplained)).clamp(min=_LEAST_KEPT)
        variance = (variance - unexplained) / kept + unexplained
        return (self._targets + (mean - self._targets) / kept).float(), variance.float()


def condition(kernel: Kernel, points: Tensor, targets: Tensor, precisions: Tensor) -> Posterior:
    solver = ExactPosterior if len(points) <= EXACT_UP_TO else InducingPosterior
    return solver(kernel, points, targets, precisions)
