"""Which rows of X a method is given, how often, and which of them it validates on."""

from typing import Any

import numpy as np
import pandas as pd

from benchmark._common import Array

_MOST_COPIES_PER_ROW = 8
"""On average. Beyond that, weights are scaled down."""


def _checked(sample_weight: Any, rows: int) -> Array:
    weights = np.asarray(sample_weight, dtype=np.float64)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, and X has {rows} rows")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError("sample_weight must be finite and not negative")
    if not weights.any():
        raise ValueError("sample_weight must have a weight that is not zero")
    return weights


def _copies(weights: Array, seed: int) -> Array:
    """Whole numbers in the weights' proportions. What is left over is drawn, without bias."""
    given = weights[weights > 0]
    if np.ptp(given) == 0 or (given != given.round()).any():
        weights = weights / given.min()
    weights = weights * min(1, _MOST_COPIES_PER_ROW * len(given) / weights.sum())
    ends = np.floor(np.cumsum(weights) + np.random.RandomState(seed).uniform(0.001, 0.999))
    return np.asarray(np.diff(ends, prepend=0), dtype=np.intp)


def weighted_rows(
    X: Array, labels: Array, annotations: Array, sample_weight: Any, seed: int
) -> tuple[Array, Array]:
    """Each row as often as it weighs, and for each a number that its copies share.

    They are ordered by content, so that a weight of 2 is the same as a row that is given twice.
    """
    tables = (pd.DataFrame(each, copy=False) for each in (X, labels, annotations))
    keys = [pd.util.hash_pandas_object(table, index=False).to_numpy() for table in tables]
    rows = np.lexsort(keys[::-1])
    if sample_weight is not None:
        rows = rows.repeat(_copies(_checked(sample_weight, len(X))[rows], seed))
    is_new = (np.diff(np.stack(keys)[:, rows]) != 0).any(axis=0)
    return rows, np.append(0, is_new.cumsum())


def held_out(labels: Array, annotated: Array, originals: Array, share: float, seed: int) -> Array:
    """A mask with `share` of each class, taken from images without concept labels if it can be."""
    firsts = np.unique(originals, return_index=True)[1]
    order = np.random.RandomState(seed).permutation(len(firsts))
    order = order[np.argsort(annotated[firsts][order], kind="stable")]
    held = np.zeros(len(firsts), dtype=bool)
    for label in np.unique(labels):
        members = order[labels[firsts][order] == label]
        held[members[: int(share * len(members))]] = True
    return np.asarray(held[originals])
