"""Everything that is known about one set of test predictions, and the metric plugin's type."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from benchmark._common import Array
from benchmark.metrics._classification import task_f1
from benchmark.metrics._dci import DEPTH, Dci, dci
from benchmark.metrics._head import LinearHead
from benchmark.metrics._reference import Reference, reference_for

# The highest `Metric.version` of the built-ins.
METRICS_VERSION = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """One method's predictions for the test images, beside the truth. Metrics read it.

    >>> truth = np.array([[0.0], [1.0]])
    >>> test = Evaluation(
    ...     labels=np.arange(2), truth=truth, scores=truth, decisions=truth, owners=np.arange(1)
    ... )
    >>> test.bottleneck.shape
    (2, 1)
    """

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
    """The stored form of `uncertainty`, under the name that release 1 gave it."""
    head: LinearHead | None = None
    sparse_head_predictions: Array | None = None
    """(6, images): the classes given by heads refitted to 5, 10, ..., 30 concepts per class."""
    random_scores: Array | None = None
    """Random projections of the embeddings, as many as there are activations."""
    concept_vectors: Array | None = None
    """(images, activations, dimensions), where the bottleneck is more than the scores."""
    intervention_shares: Array | None = None
    """(steps,) the share of each image's concepts that is corrected, from 0 to 1."""
    intervened: Mapping[str, Array] = field(default_factory=dict)
    """For each policy, the (steps, images) classes predicted after its corrections."""
    dci_depth: int = DEPTH

    @property
    def uncertainty(self) -> Array | None:
        """(images, concepts): one minus the probability of the most probable value."""
        return self.doubt

    @property
    def bottleneck(self) -> Array:
        """All that the task head reads: the concept vectors if there are any, else the scores."""
        return self.scores if self.concept_vectors is None else self.concept_vectors

    @cached_property
    def _most_probable(self) -> Array:
        """(images, activations) decisions for each concept's most probable value."""
        assert self.probabilities is not None
        decisions = self.probabilities > 0.5
        for concept in np.flatnonzero(np.bincount(self.owners) > 1):
            columns = np.flatnonzero(self.owners == concept)
            chosen = columns[self.probabilities[:, columns].argmax(axis=1)]
            decisions[:, columns] = chosen[:, None] == columns
        return np.asarray(decisions)

    @cached_property
    def _reference(self) -> Reference:
        return reference_for(self.truth, self.labels, self.dci_depth)

    @cached_property
    def _dci(self) -> Dci:
        rows = self._reference.rows
        return dci(self.truth[rows], self.scores[rows], self.dci_depth)

    @cached_property
    def _interventions(self) -> dict[str, tuple[Array, Array]]:
        """For each policy, the shares of the concepts corrected and the task F1 at each."""
        if self.intervention_shares is None:
            return {}
        return {
            policy: (self.intervention_shares, np.array([task_f1(self.labels, s) for s in steps]))
            for policy, steps in self.intervened.items()
        }


def _constant_or_unknown(test: Evaluation) -> str:
    return "undefined: the test labels are constant or unknown"


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A column of the results, computed from an `Evaluation`.

    >>> mean_score = Metric(
    ...     name="mean_score", compute=lambda test: test.scores.mean(axis=0), higher_is_better=None
    ... )
    """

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
    version: int = 1
    """Raise it when the definition changes. Values of different versions are never compared."""
    why_undefined: Callable[[Evaluation], str] = _constant_or_unknown
    """The reason that the record gives when `compute` returns NaN."""
