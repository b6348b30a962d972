"""Kinds of region, such as cell and background, found by clustering patch tokens without labels."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.methods._state import storable
from benchmark.methods._training.scaling import Standardiser

_CLUSTERED_TOKENS = 4_096
_SHARPNESS = 10.0
_EMPTY_TOKENS = 0.5
"""Added to a region's area, so that a region which an image lacks pools to the mean token."""
_BLOCK_IMAGES = 16


@storable
@dataclass(frozen=True, eq=False)
class Regions:
    """Token t belongs to region r with weight softmax_r(−sharpness · ‖t / ‖t‖ − centre_r‖²).

    Only what a patch shows counts, not its place in the grid, so objects need not be centred.
    """

    scaler: Standardiser
    centres: Array
    """(regions, dimensions)."""

    @classmethod
    def fit(cls, tokens: Array, count: int, seed: int) -> Self:
        """`tokens` is (images, rows, columns, dimensions)."""
        from sklearn.cluster import KMeans
        from sklearn.exceptions import ConvergenceWarning

        random = np.random.RandomState(seed)
        places = [random.randint(size, size=_CLUSTERED_TOKENS) for size in tokens.shape[:-1]]
        sample = tokens[tuple(places)].astype(np.float32)
        scaler = Standardiser.fit(sample)
        with warnings.catch_warnings():
            # Fewer distinct tokens than regions leaves equal centres, which do no harm.
            warnings.simplefilter("ignore", ConvergenceWarning)
            clusters = KMeans(count, n_init=1, max_iter=30, random_state=random)
            return cls(scaler, clusters.fit(scaler.to_sphere(sample)).cluster_centers_)

    def _blocks(self, tokens: Array) -> Iterator[tuple[Tensor, Tensor]]:
        """(images, regions, patches) pooling weights, and the standardised tokens."""
        mean, scale, centres = map(torch.tensor, (*vars(self.scaler).values(), self.centres))
        for start in range(0, len(tokens), _BLOCK_IMAGES):
            block = torch.tensor(tokens[start : start + _BLOCK_IMAGES]).flatten(1, 2).float()
            block.sub_(mean).div_(scale)
            lengths = torch.linalg.vector_norm(block, dim=2, keepdim=True).clamp(min=1e-12)
            nearness = 2 * (block @ centres.T) / lengths - centres.square().sum(dim=1)
            membership = (_SHARPNESS * nearness).softmax(dim=2).mT
            yield membership / (membership.sum(dim=2, keepdim=True) + _EMPTY_TOKENS), block

    def shares(self, tokens: Array, axes: Array, gains: Array) -> Tensor:
        """(images, patches, regions × kept): each token's part in gain_r · pooled_r · axes_r.

        `axes` is (regions, dimensions, kept), and `gains` (images, regions). In float16, as tokens.
        """
        side_by_side = torch.tensor(np.hstack(list(axes)), dtype=torch.float32)
        by_block = torch.tensor(gains, dtype=torch.float32).split(_BLOCK_IMAGES)
        shape = len(tokens), tokens.shape[1] * tokens.shape[2], side_by_side.shape[1]
        shares = torch.empty(shape, dtype=torch.float16)
        parts = zip(shares.split(_BLOCK_IMAGES), self._blocks(tokens), by_block, strict=True)
        for own, (weights, block), gain in parts:
            by_region = (block @ side_by_side).unflatten(2, (len(axes), -1))
            own.copy_(by_region.mul_((weights * gain[:, :, None]).mT[..., None]).flatten(2))
        return shares

    def pool(self, tokens: Array) -> Array:
        """(images, regions, dimensions): each region's mean token."""
        return torch.cat([weights @ block for weights, block in self._blocks(tokens)]).numpy()
