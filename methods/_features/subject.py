"""Where a picture's subject lies, from its own patch tokens alone: it is unlike the border."""

import numpy as np

from benchmark._common import Array
from benchmark.methods._training.scaling import unit_rows

ZOOM_SIDE = 0.6
"""As a share of the picture's. It is fixed, so that sizes can still be compared."""
_PEAKING = 4
_PLACES = 40
"""A zoom moves in steps of one part in so many, which keeps rounding errors out of the cache."""
_BLOCK_IMAGES = 16
_FLAT = 1e-6


def subject_weights(tokens: Array) -> Array:
    """(images, rows, columns), from 0 for the patch most like the border's mean to 1 for the least.

    Likeness is the cosine. `tokens` is (images, rows, columns, dimensions).
    """
    images, rows, columns, width = tokens.shape
    is_border = np.ones((rows, columns), dtype=np.float32)
    is_border[1:-1, 1:-1] = 0
    likeness = np.empty((images, rows * columns), dtype=np.float32)
    for start in range(0, images, _BLOCK_IMAGES):
        block = unit_rows(tokens[start : start + _BLOCK_IMAGES].reshape(-1, width).astype("f4"))
        block = block.reshape(-1, rows * columns, width)
        border = unit_rows(is_border.ravel() @ block)
        likeness[start : start + _BLOCK_IMAGES] = np.vecdot(block, border[:, None])
    unlikeness = likeness.max(axis=1, keepdims=True) - likeness
    weights = (unlikeness + _FLAT**2) / (unlikeness.max(axis=1, keepdims=True) + _FLAT)
    return np.asarray(weights.reshape(images, rows, columns))


def zoom_boxes(tokens: Array) -> Array:
    """(images, 4) left, top, right and bottom, as shares, around the subject's centre of weight."""
    weights = subject_weights(tokens) ** _PEAKING
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    marginals = weights.sum(axis=1), weights.sum(axis=2)
    centres = [each @ (np.arange(each.shape[1]) + 0.5) / each.shape[1] for each in marginals]
    corners = np.clip(np.stack(centres, axis=1) - ZOOM_SIDE / 2, 0, 1 - ZOOM_SIDE)
    corners = np.rint(corners * _PLACES) / _PLACES
    return np.hstack([corners, corners + ZOOM_SIDE])


def surround_tokens(tokens: Array) -> Array:
    """(images, dimensions): the mean token of all that is not the subject."""
    means = np.empty((len(tokens), tokens.shape[3]), dtype=np.float32)
    for start in range(0, len(tokens), _BLOCK_IMAGES):
        block = tokens[start : start + _BLOCK_IMAGES].astype(np.float32)
        weights = (1 - subject_weights(block).reshape(len(block), 1, -1)) ** _PEAKING
        totals = weights @ block.reshape(len(block), -1, block.shape[3])
        means[start : start + _BLOCK_IMAGES] = totals[:, 0] / weights.sum(axis=2)
    return means
