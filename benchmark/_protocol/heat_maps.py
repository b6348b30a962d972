"""A method's heat maps: its own, or else what each patch says alone, if it pools its tokens."""

from dataclasses import replace

import numpy as np

from benchmark._common import Array
from benchmark._protocol.checks import ContractError
from benchmark.datasets import Schema
from benchmark.methods import Inputs, Method, concept_maps

_TRIAL_IMAGES = 16
_BLOCK_IMAGES = 256
_ROUNDING = 1e-2


def _scores(method: Method, inputs: Inputs, tokens: Array) -> Array:
    return method.predict(replace(inputs, patch_tokens=tokens)).as_arrays().concept_scores


def _pools_tokens(method: Method, inputs: Inputs) -> bool:
    """Whether its scores depend on the tokens, and not on their places."""
    trial = inputs.select(np.arange(min(len(inputs), _TRIAL_IMAGES)))
    tokens = trial.patch_tokens
    assert tokens is not None
    flat = tokens.reshape(len(tokens), -1, tokens.shape[3])
    moved = np.roll(flat, tokens.shape[2] + 1, axis=1).reshape(tokens.shape)
    plain, elsewhere, blank = (_scores(method, trial, t) for t in (tokens, moved, 0 * tokens))
    return bool(np.abs(plain - elsewhere).max() < _ROUNDING * np.abs(plain - blank).max())


def _by_single_tokens(method: Method, inputs: Inputs, schema: Schema) -> Array:
    """A cell has the score of a picture with that token everywhere.

    For a method that is linear in the mean token, that is the token's own contribution.
    """
    tokens = inputs.patch_tokens
    assert tokens is not None
    effects = np.empty((len(inputs), schema.width, *tokens.shape[1:3]), dtype=np.float32)
    for row, column in np.ndindex(tokens.shape[1:3]):
        alone = np.broadcast_to(tokens[:, row, column, None, None], tokens.shape)
        effects[:, :, row, column] = _scores(method, inputs, alone.copy())
    return concept_maps(effects, method.predict(inputs).as_arrays().decisions(schema), schema)


def heat_maps_of(method: Method, inputs: Inputs, schema: Schema) -> Array | None:
    """(images, concepts, rows, columns), or None for a method that has none."""
    returned = method.heat_maps(inputs)
    if returned is None:
        if inputs.patch_tokens is None or not _pools_tokens(method, inputs):
            return None
        blocks = np.split(np.arange(len(inputs)), range(_BLOCK_IMAGES, len(inputs), _BLOCK_IMAGES))
        returned = np.vstack([_by_single_tokens(method, inputs.select(b), schema) for b in blocks])
    maps = np.asarray(returned, dtype=np.float32)
    if maps.ndim != 4 or maps.shape[:2] != (len(inputs), len(schema)) or not maps.size:
        wanted = f"({len(inputs)}, {len(schema)}, rows, columns)"
        raise ContractError(f"`heat_maps` gave shape {maps.shape}, not {wanted}")
    if not np.isfinite(maps).all():
        raise ContractError("`heat_maps` gave NaN or infinity")
    return maps


def as_bytes(maps: Array) -> Array:
    """Each map from 0, or from its lowest point if that is negative, to 255 at its peak."""
    raised = maps - np.minimum(maps.min(axis=(2, 3), keepdims=True), 0)
    peaks = np.maximum(raised.max(axis=(2, 3), keepdims=True), np.finfo(np.float32).tiny)
    return np.asarray(np.rint(255 * (raised / peaks)), dtype=np.uint8)
