"""Whether scores carry information that the true concepts do not."""

import math
import warnings

import numpy as np
from numpy.typing import ArrayLike

from benchmark._common import Array
from benchmark.metrics._columns import checked
from benchmark.metrics._dci import fitted_rows

_PROBE_BINS = 16
_MOST_PROBE_ROWS = 6_000


def _purity(sources: Array, truth: Array, fitted: Array) -> Array:
    """[i, j]: the held-out AUC of predicting true activation j from source i alone.

    The predictor is a histogram of the source, so it can be any shape, and it takes a few
    matrix products where a network for each pair would take hours.
    """
    outcomes = np.stack([truth == 1, truth == 0]).astype(np.float32)
    seen, held_out = outcomes[:, fitted], outcomes[:, ~fitted]
    prevalence = seen[0].sum(axis=0) / seen.sum(axis=(0, 1))
    purity = np.empty((sources.shape[1], truth.shape[1]))
    for index, source in enumerate(sources.T):
        # Unknown labels, as sources, form a bin of their own.
        source = np.nan_to_num(source.astype(np.float64), nan=0.5)
        edges = np.unique(source[fitted])
        if len(edges) > _PROBE_BINS:
            edges = np.quantile(source[fitted], np.arange(1, _PROBE_BINS) / _PROBE_BINS)
        member = np.eye(len(edges) + 1, dtype=np.float32)[edges.searchsorted(source)]
        yes, no = member[fitted].T @ seen
        estimate = (yes + prevalence) / (yes + no + 1)
        yes, no = member[~fitted].T @ held_out
        wins = (np.sign(estimate[:, None] - estimate[None]) + 1) / 2
        purity[index] = np.einsum("aj,abj,bj->j", yes, wins, no) / (yes.sum(0) * no.sum(0))
    return purity


def oracle_impurity(truth: ArrayLike, prediction: ArrayLike, *, seed: int = 0) -> float:
    """OIS = 2 ‖purity(scores) − purity(truth)‖_F / k (Espinosa Zarlenga et al., 2023)."""
    actual, scores = checked(truth, prediction, "scores")
    fitted = fitted_rows(len(actual), seed)
    both = [(actual[rows] == value).any(axis=0) for rows in (fitted, ~fitted) for value in (0, 1)]
    usable = np.all(both, axis=0)
    if not usable.any():
        return math.nan
    actual, scores = actual[:, usable], scores[:, usable]
    gap = _purity(scores, actual, fitted) - _purity(actual, actual, fitted)
    return float(2 * np.linalg.norm(gap) / usable.sum())


def probe_accuracy(features: Array, labels: Array, seed: int = 0) -> float:
    """The held-out accuracy of a logistic regression from `features` to the task."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    rows = np.random.RandomState(seed).permutation(len(labels))[:_MOST_PROBE_ROWS]
    seen, held_out = np.split(rows, [math.ceil(0.7 * len(rows))])
    if not len(held_out) or len(np.unique(labels[seen])) < 2:
        return math.nan
    with warnings.catch_warnings():
        # About the iteration limit, constant columns and many classes: all expected here.
        warnings.simplefilter("ignore")
        standard = StandardScaler().fit(features[seen]).transform(features)
        standard = np.nan_to_num(standard).astype(np.float32)
        probe = LogisticRegression(tol=1e-3).fit(standard[seen], labels[seen])
    return float(probe.score(standard[held_out], labels[held_out]))


def task_gain(
    truth: ArrayLike, prediction: ArrayLike, labels: ArrayLike, *, seed: int = 0
) -> float:
    """A probe's task accuracy from the scores, minus the same probe's from the true concepts."""
    actual, scores = checked(truth, prediction, "scores", same_width=False)
    classes = np.asarray(labels)
    return probe_accuracy(scores, classes, seed) - probe_accuracy(actual, classes, seed)
