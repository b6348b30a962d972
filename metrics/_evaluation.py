"""Everything that is known about one set of test predictions, and the metric plugin's type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from benchmark._common import Array
from benchmark.metrics._dci import DEPTH, Dci, dci
from benchmark.metrics._head import LinearHead, intervention_curve
from benchmark.metrics._leakage import probe_accuracy

# Raise it when any metric's value changes for the same predictions.
METRICS_VERSION = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    labels: Array
    """(images,) true classes."""
    truth: Array
    """(images, activations) 0/1, NaN where unknown. The next three have the same shape."""
    scores: Array
    decisions: Array
    probabilities: Array | None = None
    task_probabilities: Array | None = None
    """(images, classes)."""
    owners: Array
    """(activations,) the concept that each belongs to."""
    doubt: Array | None = None
    """(images, concepts): one minus the probability of the most probable value."""
    head: LinearHead | None = None
    sparse_head_predictions: Array | None = None
    """(6, images): the classes given by heads refitted to 5, 10, ..., 30 concepts per class."""
    random_scores: Array | None = None
    """Random projections of the embeddings, as many as there are activations."""
    dci_depth: int = DEPTH

    @cached_property
    def _dci(self) -> Dci:
        return dci(self.truth, self.scores, self.dci_depth)

    @cached_property
    def _true_concept_accuracy(self) -> float:
        return probe_accuracy(self.truth, self.labels)

    @cached_property
    def _interventions(self) -> dict[str, tuple[Array, Array]]:
        if self.head is None or self.doubt is None:
            return {}
        orders = {
            "random": np.random.RandomState(0).rand(*self.doubt.shape),
            "uncertain": self.doubt,
        }
        return {
            name: intervention_curve(
                self.labels, self.truth, self.scores, self.head, by, self.owners
            )
            for name, by in orders.items()
        }


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    compute: Callable[[Evaluation], float | Array]
    """Returns one number, or one for each activation to be averaged. NaN is undefined."""
    higher_is_better: bool | None
    """None for a figure that describes and is not ranked."""
    title: str = ""
    needs: tuple[str, ...] = ()
    """Optional fields of `Evaluation` without which the metric is null."""
    costly: bool = False
    """Computed at the last budget step only, unless asked."""
