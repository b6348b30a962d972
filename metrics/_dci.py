"""Disentanglement, completeness and informativeness (Eastwood and Williams, 2018)."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_info

from benchmark._common import Array
from benchmark.metrics._columns import checked, defined_mean, fitted_rows

Importance = Literal["splits", "impurity"]

DEPTH = 3
TREES = 10
MIN_LEAF = 5
_QUANTILES = 63
# How often a bootstrap draws a row, given that it does: a Poisson count of at least 1.
_DRAWS = np.array([n for n in range(1, 7) for _ in range(720 // math.factorial(n))], np.float32)


@dataclass(frozen=True)
class Dci:
    importances: Array
    """(scores, true activations). A column sums to 1, or is 0 if no tree could split."""
    usable: Array
    """Which true activations vary, and so have a forest."""
    informativeness: float

    @property
    def disentanglement(self) -> float:
        return _focus(self.importances[:, self.usable])

    @property
    def completeness(self) -> float:
        return _focus(self.importances[:, self.usable].T)


def _focus(importances: Array) -> float:
    """Σ_i ρ_i (1 − H(row i)), the entropy in the base of the row's length."""
    if importances.shape[1] < 2 or not len(importances):
        return math.nan
    totals = importances.sum(axis=1, keepdims=True)
    if not totals.any():
        return 0.0
    shares = np.divide(importances, totals, out=np.ones_like(importances), where=importances > 0)
    entropy = -(importances * np.log(shares)).sum() / totals.sum()
    return float(max(0.0, 1 - entropy / math.log(importances.shape[1])))


def _binned(truth: Array, scores: Array, fitted: Array) -> Array:
    """Scores as small integers, so that one histogram layout serves every forest.

    Quantiles alone would cut through the gap that a good score leaves between its classes, and
    the trees would spend splits on the stragglers. So each score also gets edges at and near
    the best threshold for the activation that it tracks most closely. It gets fine edges at both
    ends too, where an exact tree cuts off a few outliers with a score that is otherwise useless.
    """
    seen = scores[fitted]
    centred = truth[fitted] - np.nansum(truth[fitted], 0) / np.maximum(
        (truth[fitted] >= 0).sum(0), 1
    )
    centred = np.nan_to_num(centred) / np.maximum(np.sqrt(np.nansum(centred**2, axis=0)), 1e-12)
    tracked = np.abs((seen - seen.mean(axis=0)).T @ centred).argmax(axis=1)
    below = np.arange(1, len(seen))
    quantiles = np.linspace(0, len(seen) - 1, _QUANTILES + 1, dtype=int)
    ends = np.geomspace(MIN_LEAF - 1, max(len(seen) // 32, MIN_LEAF), 24, dtype=int)
    fixed = np.concatenate([quantiles, ends, len(seen) - 2 - ends])
    nearby = np.unique(np.geomspace(1, max(len(seen) // 16, 2), 12, dtype=int))
    codes = np.empty(scores.shape, dtype=np.float32, order="F")
    for column, (values, activation) in enumerate(zip(seen.T, tracked, strict=True)):
        order = values.argsort()
        ordered = values[order]
        gains = np.cumsum(centred[order, activation])[:-1] ** 2 / (below * below[::-1])
        best = int(np.argmax(gains * (ordered[1:] > ordered[:-1])))
        places = np.concatenate([fixed, [best], best - nearby, best + nearby])
        places = places.clip(0, len(seen) - 2)
        edges = np.unique((ordered[places] + ordered[places + 1]) / 2)
        codes[:, column] = edges.searchsorted(scores[:, column])
    return codes


def _forest(table: Any, target: Array, settings: dict[str, Any]) -> Any:
    """Trees on bootstrap samples, whose sum estimates `target`, which has mean zero.

    LightGBM's own forest mode samples without replacement, and so splits differently. Here its
    bagging picks the rows that are drawn at all, the weights say how often, and each tree gets
    the target itself as its gradient, so that nothing is boosted.
    """
    import lightgbm

    random, forest = np.random.RandomState(settings["seed"]), lightgbm.Booster(settings, table)
    for _ in range(TREES):
        draws = _DRAWS[random.randint(len(_DRAWS), size=len(target))]
        gradients = (-draws * target.astype(np.float32), draws)
        forest.update(fobj=lambda *_, given=gradients: given)
    return forest


def dci(
    truth: ArrayLike,
    prediction: ArrayLike,
    depth: int = DEPTH,
    importance: Importance = "splits",
    seed: int = 0,
) -> Dci:
    """Fit a random-forest regressor from the scores to each true activation."""
    import lightgbm

    actual, scores = checked(truth, prediction, "scores", same_width=False)
    actual, scores = actual.astype(np.float64), scores.astype(np.float64)
    kind = {"splits": "split", "impurity": "gain"}[importance]
    fitted = fitted_rows(len(actual), seed)
    usable = (actual[fitted] == 1).any(axis=0) & (actual[fitted] == 0).any(axis=0)
    importances = np.zeros((scores.shape[1], actual.shape[1]))
    if not usable.any():
        return Dci(importances, usable, math.nan)

    settings = {
        "objective": "none",
        "learning_rate": 1 / TREES,
        "bagging_fraction": 1 - 1 / math.e,
        "bagging_freq": 1,
        "max_depth": depth,
        "num_leaves": 2**depth,
        "min_data_in_leaf": min(MIN_LEAF, max(1, fitted.sum() // 20)),
        "min_data_in_bin": 1,
        "min_gain_to_split": 1e-5,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": min(
            pool["num_threads"] for pool in threadpool_info() or [{"num_threads": 1}]
        ),
        "seed": seed,
        "verbose": -1,
    }
    codes = _binned(actual, scores, fitted)
    varying = np.flatnonzero(np.ptp(codes[fitted], axis=0) > 0)
    codes = np.ascontiguousarray(codes[:, varying])
    errors, rows, table = [], np.zeros_like(fitted), None
    for column in np.flatnonzero(usable):
        target, known = actual[:, column], ~np.isnan(actual[:, column])
        held_out = known & ~fitted
        estimate = np.full(held_out.sum(), target[known & fitted].mean())
        if len(varying):
            if table is None or (rows != known & fitted).any():
                rows = known & fitted
                table = lightgbm.Dataset(codes[rows], target[rows], params=settings).construct()
            forest = _forest(table, target[rows] - target[rows].mean(), settings)
            counts = forest.feature_importance(kind)
            importances[varying, column] = counts / (counts.sum() or 1)
            if held_out.any():
                estimate += forest.predict(codes[held_out], num_threads=1)
        if held_out.any() and target[held_out].std() > 0:
            errors.append(
                np.sqrt(np.mean((estimate - target[held_out]) ** 2)) / target[held_out].std()
            )
    return Dci(importances, usable, defined_mean(errors))


def disentanglement(
    truth: ArrayLike,
    prediction: ArrayLike,
    *,
    depth: int = DEPTH,
    importance: Importance = "splits",
    seed: int = 0,
) -> float:
    """How far each score serves a single true activation, from 0 to 1."""
    return dci(truth, prediction, depth, importance, seed).disentanglement


def completeness(
    truth: ArrayLike,
    prediction: ArrayLike,
    *,
    depth: int = DEPTH,
    importance: Importance = "splits",
    seed: int = 0,
) -> float:
    """How far each true activation is captured by a single score, from 0 to 1."""
    return dci(truth, prediction, depth, importance, seed).completeness


def informativeness(
    truth: ArrayLike, prediction: ArrayLike, *, depth: int = DEPTH, seed: int = 0
) -> float:
    """The forests' held-out RMS error over the truth's standard deviation. Lower is better."""
    return dci(truth, prediction, depth, seed=seed).informativeness
