"""What the true concepts themselves score. It is the same for every cell of a dataset."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ._arrays import Array
from ._columns import defined_mean, sampled_rows
from ._dci import dci
from ._impurity import Purity
from ._leakage import probe_hits

_MOST_STRUCTURE_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class TruthScores:
    truth: Array
    labels: Array
    dci_depth: int

    @cached_property
    def rows(self) -> Array | slice:
        """The images of DCI and OIS, whose time and memory a sample keeps bounded."""
        if len(self.truth) <= _MOST_STRUCTURE_ROWS:
            return slice(None)
        return np.sort(sampled_rows(len(self.truth), _MOST_STRUCTURE_ROWS, seed=0))

    @cached_property
    def purity(self) -> Purity:
        return Purity(self.truth[self.rows])

    @cached_property
    def impurity_floor(self) -> float:
        return self.purity.floor()

    @cached_property
    def disentanglement(self) -> float:
        truth = self.truth[self.rows]
        return dci(truth, np.nan_to_num(truth, nan=0.5), self.dci_depth).disentanglement

    @cached_property
    def probe_hits(self) -> Array:
        return probe_hits(self.truth, self.labels)

    @property
    def task_accuracy(self) -> float:
        return defined_mean(self.probe_hits)


_latest: list[TruthScores] = []


def reference_for(truth: Array, labels: Array, dci_depth: int) -> TruthScores:
    """The last one again if it is of equal arrays, as it is from one cell to the next."""
    for kept in _latest:
        same_truth = np.array_equal(kept.truth, truth, equal_nan=True)
        if same_truth and np.array_equal(kept.labels, labels) and kept.dci_depth == dci_depth:
            return kept
    fresh = TruthScores(truth.copy(), labels.copy(), dci_depth)
    _latest[:] = [fresh]
    return fresh
