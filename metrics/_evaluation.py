"""Everything that is known about one set of test predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from benchmark._common import Array
from benchmark.metrics._classification import task_f1
from benchmark.metrics._columns import least_confidence
from benchmark.metrics._dci import DEPTH, Dci, dci
from benchmark.metrics._head import LinearHead
from benchmark.metrics._reference import TruthScores, reference_for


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
        chances = self.probabilities
        return None if chances is None else least_confidence(chances, self.owners)

    @property
    def bottleneck(self) -> Array:
        """All that the task head reads: the concept vectors if there are any, else the scores."""
        return self.scores if self.concept_vectors is None else self.concept_vectors

    def _of_images(self, rows: Array) -> "Evaluation":
        by_row = ["labels", "truth", "scores", "decisions", "probabilities", "task_probabilities"]
        given = {k: v for k, v in vars(self).items() if v is not None}
        taken = {
            k: given[k][rows] for k in given.keys() & {*by_row, "random_scores", "concept_vectors"}
        }
        taken["intervened"] = {policy: steps[:, rows] for policy, steps in self.intervened.items()}
        if self.sparse_head_predictions is not None:
            taken["sparse_head_predictions"] = self.sparse_head_predictions[:, rows]
        return replace(self, **taken)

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
    def _reference(self) -> TruthScores:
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
