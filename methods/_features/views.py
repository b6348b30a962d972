"""An image as several views: its embedding, and the mean token of each kind of region."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Protocol, Self

import numpy as np
from torch import Tensor

from benchmark._common import Array, InputError
from benchmark.datasets import Schema
from benchmark.methods._contract import Inputs
from benchmark.methods._features.heat import maps_by_blocks
from benchmark.methods._features.regions import Regions
from benchmark.methods._state import storable
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.tensors import tensor

REGIONS = 6
_EMBEDDING_AXES, _REGION_AXES = 512, 64
_LEAST_LENGTH = 1e-6
_SAMPLE_IMAGES, _BLOCK_IMAGES = 1_500, 512


@storable
@dataclass(frozen=True, eq=False)
class Projection:
    """Standardises, scales to length 1, and keeps the leading principal axes."""

    scaler: Standardiser
    axes: Array | None
    """(dimensions, kept); None if all are kept."""

    @classmethod
    def fit(cls, values: Array, most_axes: int) -> Self:
        from sklearn.utils.extmath import randomized_svd

        scaler = Standardiser.fit(values)
        if values.shape[1] <= most_axes:
            return cls(scaler, None)
        axes = randomized_svd(scaler.to_sphere(values), most_axes, n_iter=1, random_state=0)[2]
        return cls(scaler, np.ascontiguousarray(axes.T))

    @property
    def width(self) -> int:
        return len(self.scaler.mean) if self.axes is None else int(self.axes.shape[1])

    def __call__(self, values: Array) -> Array:
        points = self.scaler.to_sphere(values)
        return points if self.axes is None else np.asarray(points @ self.axes)


class Describer(Protocol):
    """What a method needs of `Views`, or of anything in their place."""

    @property
    def slices(self) -> list[slice]: ...

    def __call__(self, inputs: Inputs) -> Array: ...

    def heat_maps(
        self, inputs: Inputs, weight: Array, decisions: Array, schema: Schema
    ) -> Array | None: ...


@storable
@dataclass(frozen=True, eq=False)
class Views:
    regions: Regions | None
    projections: list[Projection]
    """The embedding's, then each region's."""

    @classmethod
    def fit(cls, train: Inputs, regions: int, seed: int) -> Self:
        """With no tokens or no regions, the embedding is the only view."""
        embedding = Projection.fit(train.embeddings, _EMBEDDING_AXES)
        if train.patch_tokens is None or not regions:
            return cls(None, [embedding])
        found = Regions.fit(train.patch_tokens, regions, seed)
        rows = np.sort(np.random.RandomState(seed).permutation(len(train))[:_SAMPLE_IMAGES])
        pooled = found.pool(train.patch_tokens[rows]).swapaxes(0, 1)
        return cls(found, [embedding, *(Projection.fit(each, _REGION_AXES) for each in pooled)])

    @property
    def slices(self) -> list[slice]:
        """Each view's columns."""
        ends = accumulate((projection.width for projection in self.projections), initial=0)
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def __call__(self, inputs: Inputs) -> Array:
        """(images, features): the views side by side, each of length 1 or a little less."""
        features = np.empty((len(inputs), self.slices[-1].stop), dtype=np.float32)
        for start in range(0, len(inputs), _BLOCK_IMAGES):
            rows = slice(start, start + _BLOCK_IMAGES)
            raw = [inputs.embeddings[rows]]
            if self.regions is not None:
                raw.extend(self.regions.pool(tokens_of(inputs)[rows]).swapaxes(0, 1))
            for projection, columns, values in zip(self.projections, self.slices, raw, strict=True):
                features[rows, columns] = projection(values)
        return features

    def heat_maps(
        self, inputs: Inputs, weight: Array, decisions: Array, schema: Schema
    ) -> Array | None:
        """`concept_maps` of each token's part in the concept logits, features @ `weight`.

        None without regions.
        """
        if self.regions is None:
            return None
        return maps_by_blocks(self.effects(inputs, weight), decisions, schema)

    def effects(self, inputs: Inputs, weight: Array) -> Callable[[slice], Array]:
        """For some of the images, (images, activations, rows, columns): each token's part."""
        tokens = tokens_of(inputs)
        shares = inputs.once("token shares", self, lambda: self._token_shares(tokens))
        of_regions = tensor(weight[self.slices[1].start : self.slices[-1].stop]).T
        grid = tokens.shape[1:3]
        return lambda rows: (of_regions @ shares[rows].float().mT).unflatten(2, grid).numpy()

    def _token_shares(self, tokens: Array) -> Tensor:
        """(images, patches, the regions' features). No concept label enters them."""
        assert self.regions is not None
        pooled = self.regions.pool(tokens).swapaxes(0, 1)
        axes, gains = [], []
        for view, own in zip(self.projections[1:], pooled, strict=True):
            kept = np.eye(view.width) if view.axes is None else view.axes
            axes.append(kept / view.scaler.scale[:, None])
            # Scaling a view to length 1 is this factor, for the image at hand.
            gains.append(1 / np.linalg.norm(view.scaler(own), axis=1).clip(_LEAST_LENGTH))
        return self.regions.shares(tokens, np.stack(axes), np.stack(gains, axis=1))


def tokens_of(inputs: Inputs) -> Array:
    if inputs.patch_tokens is None:
        raise InputError("the model was fitted on patch tokens, so it needs images, not embeddings")
    return inputs.patch_tokens


def features_of(views: Describer, inputs: Inputs) -> Array:
    return inputs.once("features", views, lambda: views(inputs))


def training_views(train: Inputs, regions: int, seed: int) -> tuple[Views, Array]:
    """The views, and the training images' features."""
    regions = 0 if train.patch_tokens is None else regions
    views = train.once("views", (regions, seed), lambda: Views.fit(train, regions, seed))
    return views, features_of(views, train)
