"""Ridge regression with exact leave-one-out (Rasmussen and Williams, 2006, section 5.4.2).

With G = K + ridge · I, a fit to all rows but i misses target i by (G⁻¹ t)_i / G⁻¹_ii. Multiplied
by the ridge above and below, that is the whole fit's residual_i / (1 − leverage_i).
"""

from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import cholesky, lapack

from benchmark._common import Array


def left_out(targets: Array, residuals: Array, divisors: Array) -> Array:
    """(rows, outputs): each row's prediction from the other rows, by either form of the formula."""
    return np.asarray(targets - residuals / divisors[:, None])


class Ridge:
    """G = gram + ridge · I, factorised. `whiten` is L⁻¹, where L Lᵀ = G."""

    def __init__(self, gram: Array, ridge: float, dtype: DTypeLike | None = None) -> None:
        matrix = gram + np.eye(len(gram), dtype=gram.dtype) * ridge
        if len(matrix):
            root = cholesky(matrix, lower=True, check_finite=False)
            matrix = lapack.get_lapack_funcs("trtri", [root])(root, lower=True, overwrite_c=True)[0]
        self.whiten: Array = np.asarray(matrix, dtype)

    def solve(self, targets: Array) -> Array:
        """G⁻¹ targets."""
        return np.asarray(self.whiten.T @ (self.whiten @ targets))

    @cached_property
    def precisions(self) -> Array:
        """(rows,) G⁻¹_ii. For a kernel matrix, one over each left-out prediction's variance."""
        return np.asarray(np.square(self.whiten).sum(axis=0))

    def left_out(self, targets: Array) -> Array:
        """For a kernel matrix."""
        return left_out(targets, self.solve(targets), self.precisions)
