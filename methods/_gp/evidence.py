"""How much each kernel term counts for a concept, by the marginal likelihood of its answers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark._common import Array
from benchmark.methods._solvers.ridge import Ridge

CLASS, NOISE = -2, -1
"""The places of the last two kernel weights. The views' come first."""
_MOST_ROWS, _POOLED_CONCEPTS = 320, 12
_POOLED_STEPS, _OWN_STEPS = 5, 3
_PULL = 1.0
"""The strength of the prior on a weight, in degrees of freedom."""
_LEAST_NOISE = 0.02


@dataclass(frozen=True, eq=False)
class Evidence:
    """One concept's targets ~ N(0, 1 + Σ_m w_m K_m). The last K_m is the identity: noise."""

    kernels: Array
    """(terms, rows, rows)."""
    targets: Array
    """(rows, activations), of mean variance 1."""

    @classmethod
    def of(cls, design: Array, terms: list[slice], rows: Array, targets: Array) -> Self:
        step = -(-len(rows) // _MOST_ROWS)
        points = design[rows[::step]]
        kernels = [points[:, term] @ points[:, term].T for term in terms]
        return cls(np.stack([*kernels, np.eye(len(points), dtype=np.float32)]), targets[::step])

    def _factorised(self, weights: Array) -> Ridge:
        return Ridge(np.tensordot(weights, self.kernels, axes=1) + 1, ridge=0)

    def left_out_error(self, weights: Array) -> float:
        predicted = self._factorised(weights).left_out(self.targets)
        return float(np.square(self.targets - predicted).sum())

    def balance(self, weights: Array) -> Array:
        """(2, terms): w_m αᵀ K_m α and w_m tr(G⁻¹ K_m), which are equal at the best weights."""
        whiten = self._factorised(weights).whiten
        precision = whiten.T @ whiten
        solved = precision @ self.targets
        fit = ((self.kernels @ solved) * solved).sum(axis=(1, 2))
        freedom = np.tensordot(self.kernels, precision) * self.targets.shape[1]
        return np.asarray(weights * np.maximum([fit, freedom], 0))


def _improve(evidences: list[Evidence], centre: Array, steps: int) -> Array:
    """MacKay's fixed point, under a gamma prior that is highest at `centre`."""
    weights = centre
    for _ in range(steps):
        fit, freedom = np.sum([each.balance(weights) for each in evidences], axis=0)
        # A term that starts at 0 stays off.
        excess = np.divide(weights, centre, out=np.ones_like(weights), where=centre > 0)
        weights = weights * (fit + _PULL) / (freedom + _PULL * excess)
        weights[NOISE] = max(weights[NOISE], _LEAST_NOISE)
    return weights


def kernel_weights(
    design: Array,
    terms: list[slice],
    start: Array,
    answers: list[tuple[Array, Array]],
    per_concept: bool,
    class_gain: float,
) -> Array:
    """(concepts, terms and noise), from each concept's rows of `design` and their targets.

    The concepts first agree on common weights. Each then leaves these as far as its own answers
    support, so that a concept with few answers borrows from the others where to look. The last of
    `terms` is the class. It stays only if it lowers the leave-one-out error by `class_gain`.
    """
    varying = [concept for concept, (_, targets) in enumerate(answers) if targets.any()]
    if not varying:
        return np.tile(start, (len(answers), 1))
    pooled = varying[:: -(-len(varying) // _POOLED_CONCEPTS)]
    evidences = {concept: Evidence.of(design, terms, *answers[concept]) for concept in pooled}
    common = _improve(list(evidences.values()), start, _POOLED_STEPS)
    weights = np.tile(common, (len(answers), 1))
    for concept in varying:
        own = evidences.get(concept) or Evidence.of(design, terms, *answers[concept])
        with_class = _improve([own], common, _OWN_STEPS) if per_concept else common
        without = with_class.copy()
        without[CLASS] = 0
        earned = own.left_out_error(with_class) < (1 - class_gain) * own.left_out_error(without)
        weights[concept] = with_class if earned else without
    return weights
