"""Where a picture's subject lies, from its own patch tokens alone: it is unlike the border."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from benchmark._common import Array

ZOOM_SIDE = 0.6
"""As a share of the picture's. It is fixed, so that sizes can still be compared."""
_PEAKING = 4
_PLACES = 40
"""A zoom moves in steps of one part in so many, which keeps rounding errors out of the cache."""
_BLOCK_IMAGES = 16
_FLAT = 1e-6


def _with_subject_weights(tokens: Array) -> Iterator[tuple[Tensor, Tensor]]:
    """A few images at a time: (images, patches, dimensions) tokens, and (images, patches) weights.

    A weight runs from 0 for the patch with the highest cosine to the border's mean token, to 1 for
    that with the lowest. `tokens` is (images, rows, columns, dimensions).
    """
    is_border = torch.ones(tokens.shape[1:3])
    is_border[1:-1, 1:-1] = 0
    for start in range(0, max(len(tokens), 1), _BLOCK_IMAGES):
        block = torch.tensor(tokens[start : start + _BLOCK_IMAGES]).flatten(1, 2).float()
        lengths = torch.linalg.vector_norm(block, dim=2).clamp(min=_FLAT)
        border = normalize((is_border.flatten() / lengths)[:, None] @ block, dim=2)
        cosines = (border @ block.mT)[:, 0] / lengths
        distances = cosines.amax(dim=1, keepdim=True) - cosines
        # In a picture without a subject, all weights are equal.
        yield block, (distances + _FLAT**2) / (distances.amax(dim=1, keepdim=True) + _FLAT)


def zoom_boxes(tokens: Array) -> Array:
    """(images, 4) left, top, right and bottom, as shares, around the subject's centre of weight."""
    flat = torch.cat([own for _, own in _with_subject_weights(tokens)]).numpy()
    weights = flat.reshape(tokens.shape[:3]) ** _PEAKING
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    marginals = weights.sum(axis=1), weights.sum(axis=2)
    centres = [each @ (np.arange(each.shape[1]) + 0.5) / each.shape[1] for each in marginals]
    corners = np.clip(np.stack(centres, axis=1) - ZOOM_SIDE / 2, 0, 1 - ZOOM_SIDE)
    corners = np.rint(corners * _PLACES) / _PLACES
    return np.hstack([corners, corners + ZOOM_SIDE])


def surround_tokens(tokens: Array) -> Array:
    """(images, dimensions): the mean token of all that is not the subject."""
    means = [
        normalize((1 - weights) ** _PEAKING, p=1)[:, None] @ block
        for block, weights in _with_subject_weights(tokens)
    ]
    return torch.cat(means)[:, 0].numpy()
