"""Disentanglement, completeness and informativeness (Eastwood and Williams, 2018).

A forest regresses each true activation j on all scores. R[i, j] is score i's share of that
forest's splits, and ρᵢ is row i's share of R. With entropies H in the base of the row's length,

    disentanglement = Σᵢ ρᵢ (1 − H(row i of R)),

and completeness is the same over the columns.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array
from ._columns import checked, columns_of, defined_mean, fitted_rows
from ._forest import MIN_LEAF, Forests

Importance = Literal["splits", "impurity"]

DEPTH = 3
# Each score's bin edges: quantiles, edges near both ends, and edges near its best threshold.
_QUANTILES = 63
_END_EDGES = 24
_END_SHARE = 1 / 32
_NEAR_EDGES = 12
_NEAR_SHARE = 1 / 16


@dataclass(frozen=True)
class Dci:
    importances: Array
    """R, (scores, true activations). A column sums to 1, or is 0 if no tree could split."""
    usable: Array
    """Which true activations vary, and so have a forest."""
    informativeness: float

    @property
    def disentanglement(self) -> float:
        return _concentration(self.importances[:, self.usable])

    @property
    def completeness(self) -> float:
        return _concentration(self.importances[:, self.usable].T)


def _concentration(importances: Array) -> float:
    """Σ_i ρ_i (1 − H(row i)), the entropy in the base of the row's length."""
    if importances.shape[1] < 2 or not len(importances):
        return math.nan
    totals = importances.sum(axis=1, keepdims=True)
    if not totals.any():
        return 0.0
    shares = np.divide(importances, totals, out=np.ones_like(importances), where=importances > 0)
    entropy = -(importances * np.log(shares)).sum() / totals.sum()
    return float(max(0.0, 1 - entropy / math.log(importances.shape[1])))


def _tracked(truth: Array, scores: Array) -> Array:
    """(images, scores): the centred true activation that each score correlates with most."""
    prevalence = np.nansum(truth, axis=0) / np.maximum((truth >= 0).sum(axis=0), 1)
    centred = np.nan_to_num(truth - prevalence)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    covariances = (scores - scores.mean(axis=0)).T @ centred
    return np.asarray(centred[:, np.abs(covariances).argmax(axis=1)])


def _binned(truth: Array, scores: Array, fitted: Array) -> Array:
    """Scores as small integers, so that one histogram layout serves every forest.

    Quantiles alone would cut through the gap that a good score leaves between its classes, and
    the trees would spend splits on the stragglers. So each score also gets edges at and near
    the best threshold for the activation that it tracks most closely. It gets fine edges at both
    ends too, where an exact tree cuts off a few outliers with a score that is otherwise useless.
    """
    seen = scores[fitted]
    count = int(fitted.sum())
    # An edge at place p lies between the scores of ranks p and p + 1.
    last_place = count - 2
    on_left = np.arange(1, count)
    quantiles = np.linspace(0, count - 1, _QUANTILES + 1, dtype=int)
    ends = np.geomspace(MIN_LEAF - 1, max(int(count * _END_SHARE), MIN_LEAF), _END_EDGES, dtype=int)
    near = np.geomspace(1, max(int(count * _NEAR_SHARE), 2), _NEAR_EDGES, dtype=int)
    codes = np.empty(scores.shape, dtype=np.uint8)
    targets = columns_of(_tracked(truth[fitted], seen))
    for column, (values, target) in enumerate(zip(columns_of(scores), targets, strict=True)):
        order = values[fitted].argsort()
        ordered = values[fitted][order]
        gains = np.cumsum(target[order])[:-1] ** 2 / (on_left * (count - on_left))
        best = int(np.argmax(gains * (ordered[1:] > ordered[:-1])))
        places = np.concatenate(
            [quantiles, ends, last_place - ends, [best], best - near, best + near]
        )
        places = places.clip(0, last_place)
        edges = np.unique((ordered[places] + ordered[places + 1]) / 2)
        codes[:, column] = edges.searchsorted(values)
    return codes


def dci(
    truth: ArrayLike,
    prediction: ArrayLike,
    depth: int = DEPTH,
    importance: Importance = "splits",
    seed: int = 0,
) -> Dci:
    """Fit a random-forest regressor from the scores to each true activation."""
    if importance not in ("splits", "impurity"):
        raise ValueError(f"importance must be 'splits' or 'impurity', not {importance!r}")
    if depth < 1:
        raise ValueError(f"depth must be at least 1, not {depth}")
    actual, scores = checked(truth, prediction, "scores", same_width=False)
    actual, scores = actual.astype(np.float64), scores.astype(np.float64)
    fitted = fitted_rows(len(actual), seed)
    usable = (actual[fitted] == 1).any(axis=0) & (actual[fitted] == 0).any(axis=0)
    importances = np.zeros((scores.shape[1], actual.shape[1]))
    if not usable.any():
        return Dci(importances, usable, math.nan)

    codes = _binned(actual, scores, fitted)
    errors = []
    forests = None
    for column in np.flatnonzero(usable):
        target = actual[:, column]
        known = ~np.isnan(actual[:, column])
        if forests is None or not np.array_equal(forests.fitted, known & fitted):
            forests = Forests(codes, known & fitted, depth, seed)
        forest = forests.fit(target == 1)
        credit = forest.splits if importance == "splits" else forest.gains
        importances[:, column] = credit / (credit.sum() or 1)
        held_out = known & ~fitted
        if held_out.any() and (spread := target[held_out].std()) > 0:
            residuals = forest.estimates[held_out] - target[held_out]
            errors.append(np.sqrt(np.mean(residuals**2)) / spread)
    return Dci(importances, usable, defined_mean(errors))


def disentanglement(
    truth: ArrayLike,
    prediction: ArrayLike,
    *,
    depth: int = DEPTH,
    importance: Importance = "splits",
    seed: int = 0,
) -> float:
    """How far each score serves a single true activation, from 0 to 1.

    `truth` is (images, activations), and `prediction` is (images, scores) in any order.
    Forests of `depth` (3), drawn from `seed` (0), give `importance` by "splits" or "impurity".

    >>> truth = np.random.RandomState(0).randint(2, size=(200, 3))
    >>> disentanglement(truth, truth[:, ::-1])
    1.0
    """
    return dci(truth, prediction, depth, importance, seed).disentanglement


def completeness(
    truth: ArrayLike,
    prediction: ArrayLike,
    *,
    depth: int = DEPTH,
    importance: Importance = "splits",
    seed: int = 0,
) -> float:
    """How far each true activation is captured by a single score, from 0 to 1.

    `truth` is (images, activations), and `prediction` is (images, scores) in any order.
    Forests of `depth` (3), drawn from `seed` (0), give `importance` by "splits" or "impurity".

    >>> truth = np.random.RandomState(0).randint(2, size=(200, 3))
    >>> completeness(truth, truth[:, ::-1])
    1.0
    """
    return dci(truth, prediction, depth, importance, seed).completeness


def informativeness(
    truth: ArrayLike, prediction: ArrayLike, *, depth: int = DEPTH, seed: int = 0
) -> float:
    """The forests' held-out RMS error over the truth's standard deviation. Lower is better.

    `truth` is (images, activations), and `prediction` is (images, scores) in any order.
    The forests have trees of `depth` (3) levels, and are drawn from `seed` (0).

    >>> truth = np.random.RandomState(0).randint(2, size=(200, 3))
    >>> round(informativeness(truth, truth), 3)
    0.0
    """
    return dci(truth, prediction, depth, seed=seed).informativeness
