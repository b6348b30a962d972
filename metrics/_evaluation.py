"""Everything that is known about one set of test predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ._arrays import Array
from ._classification import task_f1
from ._columns import least_confidence
from ._dci import DEPTH, Dci, dci
from ._decisions import decide_concepts
from ._groups import hits_by_group, lowest_mean
from ._head import LinearHead
from ._leakage import probe_hits
from ._pointing import Places
from ._reference import TruthScores, reference_for

_BY_IMAGE = frozenset({
    "labels", "truth", "scores", "decisions", "own_decisions", "probabilities",
    "task_probabilities", "random_scores", "concept_vectors", "is_exception", "subgroups",
    "fine_classes", "places", "heat_maps", "heat_peaks", "shared_heat_peaks",
})  # fmt: skip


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
    """(images, activations) 0/1, NaN where unknown. The next four have the same shape."""
    scores: Array
    decisions: Array
    """By the rule that all rows share. A row without training probabilities has its own here."""
    own_decisions: Array | None = None
    probabilities: Array | None = None
    task_probabilities: Array | None = None
    """(images, classes)."""
    class_weights: Array | None = None
    """(classes,), by which `predicted_classes` favours the rare ones. With folds, each image's."""
    positive_class: int | None = None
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
    is_exception: Array | None = None
    """(images, concepts): whether the true value is not the class's usual one in training."""
    subgroups: Array | None = None
    """(images,) indices, −1 where unknown."""
    fine_classes: Array | None = None
    """(images,), where finer classes than the task's settle the concepts."""
    shifted: int | None = None
    """The activation that went with the class in training."""
    places: Places | None = None
    heat_maps: Array | None = None
    """(images, concepts, rows, columns) from 0 to 255, at the last budget. It needs `places`."""
    heat_peaks: Array | None = None
    """(images, concepts, 2): each map's highest point, as x and y from 0 to 1."""
    shared_heat_peaks: Array | None = None
    """(images, 1, 2): that of the mean of an image's maps."""
    dci_depth: int = DEPTH

    @property
    def uncertainty(self) -> Array | None:
        """(images, concepts): one minus the probability of the most probable value."""
        chances = self.probabilities
        return None if chances is None else least_confidence(chances, self.owners)

    @cached_property
    def predicted_classes(self) -> Array:
        """(images,): the class with the largest probability times its weight."""
        assert self.task_probabilities is not None
        weights = 1 if self.class_weights is None else self.class_weights
        return np.asarray((self.task_probabilities * weights).argmax(axis=1))

    @property
    def bottleneck(self) -> Array:
        """All that the task head reads: the concept vectors if there are any, else the scores."""
        return self.scores if self.concept_vectors is None else self.concept_vectors

    def _of_images(self, rows: Array) -> "Evaluation":
        given = {k: v for k, v in vars(self).items() if v is not None}
        taken = {name: given[name][rows] for name in given.keys() & _BY_IMAGE}
        taken["intervened"] = {policy: steps[:, rows] for policy, steps in self.intervened.items()}
        if self.class_weights is not None and self.class_weights.ndim == 2:
            taken["class_weights"] = self.class_weights[rows]
        if self.sparse_head_predictions is not None:
            taken["sparse_head_predictions"] = self.sparse_head_predictions[:, rows]
        return replace(self, **taken)

    @cached_property
    def _most_probable(self) -> Array:
        """(images, activations) decisions for each concept's most probable value."""
        if self.probabilities is None:
            return self.decisions
        return decide_concepts(self.probabilities, 0.5, self.owners)

    @property
    def _finest_classes(self) -> Array:
        return self.labels if self.fine_classes is None else self.fine_classes

    def _by_group(self, hits: Array) -> Array:
        assert self.subgroups is not None
        return hits_by_group(hits, self.labels, self.subgroups)

    @cached_property
    def _worst_group_curve(self) -> tuple[Array, Array]:
        """The shares of the concepts corrected in random order, and the worst group's accuracy."""
        assert self.intervention_shares is not None
        steps = (self._by_group(step == self.labels) for step in self.intervened["random"])
        return self.intervention_shares, np.array([*map(lowest_mean, steps)])

    @cached_property
    def _probe_hits(self) -> Array:
        return probe_hits(self.bottleneck, self.labels)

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
