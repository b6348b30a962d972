"""From latent GP values to concept scores and probabilities (the paper's equation 3)."""

import copy
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.methods._gp.labels import Channels
from benchmark.methods._true_scores import TrueScores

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


class Belief:
    """Independent Gaussian latent values of some images, (images, channels), and their mixing."""

    def __init__(self, mean: Tensor, variance: Tensor, mixing: Mixing) -> None:
        self._latent_std, self._channels = variance.sqrt(), mixing.channels
        self._map, shift = mixing.to_scores()
        self.scores = self._mix(self._map, mean) + shift
        self.score_std = self._mix(self._map * self._map, variance).sqrt()

    @staticmethod
    def _mix(matrix: Tensor, latent: Tensor) -> Tensor:
        return torch.cat([(matrix @ block.T.contiguous()).T for block in latent.split(4_096)])

    def scores_at(self, noise: Tensor) -> Tensor:
        """The scores for standard normal `noise`, given per channel or per image and channel."""
        return self.scores + self._mix(self._map, self._latent_std * noise)

    def corrected(self, known: Array, true_scores: TrueScores) -> "Belief":
        """With the (images, concepts) value indices of `known` certain; −1 leaves a concept."""
        device, schema = self.scores.device, self._channels.schema
        unknown, corrected = torch.as_tensor(known < 0, device=device), copy.copy(self)
        scores = true_scores.correct(self.scores.cpu().numpy(), known)
        corrected.scores = torch.as_tensor(scores, device=device)
        corrected.score_std = self.score_std * unknown[:, schema.owners]
        corrected._latent_std = self._latent_std * unknown[:, self._channels.owners]
        return corrected

    @property
    def latent_shape(self) -> torch.Size:
        return self._latent_std.shape

    def probabilities(self) -> Tensor:
        """(images, activations): the expected sigmoid or softmax of the scores."""
        expected = torch.zeros_like(self.scores)
        for share, slope in _PROBIT_MIXTURE:
            flattened = slope * self.scores / (1 + (slope * self.score_std) ** 2).sqrt()
            expected += share * torch.special.ndtr(flattened)
        schema = self._channels.schema
        for concept, start, columns in zip(
            schema.concepts, self._channels.starts, schema.slices, strict=True
        ):
            if concept.is_binary:
                continue
            own = torch.arange(concept.width, device=expected.device)
            matrix = self._map.index_select(0, own + columns.start).index_select(1, own + start)
            normals = fixed_normals(_SOFTMAX_DRAWS, concept.width).to(expected.device)
            # (channels, values × draws), so that one product gives every draw of a block of rows.
            spread = (matrix.to_dense().T[:, :, None] * normals.T[:, None, :]).flatten(1)
            for first in range(0, len(expected), _BLOCK_ROWS):
                rows = slice(first, first + _BLOCK_ROWS)
                noise = self._latent_std[rows, start : start + concept.width] @ spread
                logits = noise.unflatten(1, (concept.width, -1)) + self.scores[rows, columns, None]
                expected[rows, columns] = logits.softmax(dim=1).mean(dim=2)
        return expected.clamp(0, 1)
