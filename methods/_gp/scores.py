"""From latent GP values to concept scores and probabilities (the paper's equation 3)."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.methods._concepts.true_scores import TrueScores
from benchmark.methods._gp.labels import Channels

# The logistic function as three normal distribution functions, good to 1e-4, which makes its
# Gaussian expectation closed-form (Monahan and Stefanski, 1992).
_PROBIT_MIXTURE = ((0.25220158, 0.90793084), (0.58522506, 0.57778728), (0.16257336, 0.36403773))
_SOFTMAX_DRAWS = 128
_BLOCK_ROWS = 512


@cache
def fixed_normals(draws: int, width: int) -> Tensor:
    """Quasi-random mirrored normals. Every image gets the same, so no row depends on another."""
    uniform = torch.quasirandom.SobolEngine(width, scramble=True, seed=0).draw(draws // 2)
    half = torch.special.ndtri(uniform.clamp(1e-6, 1 - 1e-6))
    return torch.cat([half, -half])


@dataclass(frozen=True, eq=False)
class Mixing:
    """The block-diagonal matrix A: a concept's logits are `latent @ matrix + offset`."""

    channels: Channels
    matrices: list[Tensor]
    """For each of `channels.groups`, (concepts, values, values)."""
    offsets: list[Tensor]

    def __call__(self, mean: Tensor, variance: Tensor) -> "ScoreDistribution":
        """The scores of independent Gaussian latent values, (images, channels)."""
        return ScoreDistribution(self.scores(mean), variance.sqrt(), self)

    def scores(self, latent: Tensor) -> Tensor:
        matrix, shift = self.to_scores
        return _mix(matrix, latent).add_(shift)

    @cached_property
    def to_scores(self) -> tuple[Tensor, Tensor]:
        """A sparse (activations, channels) map and an offset. A binary score is yes minus no."""
        schema, rows, columns, values = self.channels.schema, [], [], []
        shift = self.offsets[0].new_empty(schema.width)
        for (concepts, channels), matrices, offsets in zip(
            self.channels.groups, self.matrices, self.offsets, strict=True
        ):
            for concept, own, matrix, offset in zip(
                concepts, channels, matrices, offsets, strict=True
            ):
                if schema.concepts[concept].is_binary:
                    matrix, offset = matrix.diff(dim=1), offset.diff()
                else:
                    # The softmax ignores what all logits share, so scores leave it out.
                    matrix, offset = matrix - matrix.mean(1, keepdim=True), offset - offset.mean()
                activations = range(schema.width)[schema.slices[concept]]
                shift[schema.slices[concept]] = offset
                rows += list(activations) * len(own)
                columns += own.repeat(len(activations)).tolist()
                values.append(matrix.flatten())
        shape = schema.width, len(self.channels.owners)
        places = torch.tensor([rows, columns], device=shift.device)
        sparse = torch.sparse_coo_tensor(places, torch.cat(values), shape, check_invariants=True)
        return sparse.coalesce(), shift


def _mix(matrix: Tensor, latent: Tensor) -> Tensor:
    """`latent @ matrix.T`. A sparse product is quick where each channel's values lie together."""
    return (matrix @ latent.T.contiguous()).T


@dataclass(frozen=True, eq=False)
class ScoreDistribution:
    """Some images' Gaussian concept scores: `mean` + A (`latent_std` · standard normal noise)."""

    mean: Tensor
    """(images, activations)."""
    latent_std: Tensor
    """(images, channels)."""
    mixing: Mixing

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """The images of all `parts`, in order."""
        mean = torch.cat([part.mean.T for part in parts], dim=1).T
        return cls(mean, torch.cat([part.latent_std.T for part in parts], dim=1).T, parts[0].mixing)

    def select(self, rows: Tensor | slice) -> "ScoreDistribution":
        return ScoreDistribution(self.mean.T[:, rows].T, self.latent_std.T[:, rows].T, self.mixing)

    @cached_property
    def std(self) -> Tensor:
        """(images, activations)."""
        matrix, _ = self.mixing.to_scores
        return _mix(matrix * matrix, self.latent_std.square()).sqrt_()

    def deviation(self, noise: Tensor) -> Tensor:
        """From the mean, for standard normal `noise` per channel or per image and channel."""
        return _mix(self.mixing.to_scores[0], self.latent_std * noise)

    def corrected(self, known: Array, true_scores: TrueScores) -> "ScoreDistribution":
        """With the (images, concepts) value indices of `known` certain; −1 leaves a concept."""
        device = self.mean.device
        mean = torch.as_tensor(true_scores.correct(self.mean.cpu().numpy(), known), device=device)
        unknown = torch.as_tensor((known.T < 0)[self.mixing.channels.owners], device=device)
        return ScoreDistribution(mean, self.latent_std * unknown.T, self.mixing)

    def probabilities(self) -> Tensor:
        """(images, activations): the expected sigmoid or softmax of the scores."""
        expected = torch.full_like(self.mean, 0.5)
        variance = self.std.square()
        for share, slope in _PROBIT_MIXTURE:
            # E Φ(slope · score) = Φ(mean / √(slope⁻² + variance)), and Φ(x) = ½ + ½ erf(x / √2).
            flattened = (variance + slope**-2).mul_(2).rsqrt_().mul_(self.mean)
            expected.add_(flattened.erf_(), alpha=share / 2)
        channels = self.mixing.channels
        for concept, start, columns in zip(
            channels.schema.concepts, channels.starts, channels.schema.slices, strict=True
        ):
            if not concept.is_binary:
                expected[:, columns] = self._expected_softmax(start, columns)
        return expected.clamp_(0, 1)

    def _expected_softmax(self, first_channel: int, columns: slice) -> Tensor:
        values = columns.stop - columns.start
        device = self.mean.device
        own = torch.arange(values, device=device)
        matrix = self.mixing.to_scores[0].index_select(0, own + columns.start)
        matrix = matrix.index_select(1, own + first_channel).to_dense()
        normals = fixed_normals(_SOFTMAX_DRAWS, values).to(device)
        # (channels, values × draws), so that one product gives every draw of a block of rows.
        spread = (matrix.T[:, :, None] * normals.T[:, None, :]).flatten(1)
        means = self.mean[:, columns].split(_BLOCK_ROWS)
        stds = self.latent_std[:, first_channel : first_channel + values].split(_BLOCK_ROWS)
        expected = []
        for mean, std in zip(means, stds, strict=True):
            logits = (std @ spread).unflatten(1, (values, -1)).add_(mean[:, :, None])
            expected.append(logits.softmax(dim=1).mean(dim=2))
        return torch.cat(expected)
