"""Everything that is known about one set of test predictions, and the metric plugin's type."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from benchmark._common import Array
from benchmark.metrics._classification import task_f1
from benchmark.metrics._dci import DEPTH, Dci, dci
from benchmark.metrics._head import LinearHead
from benchmark.metrics._leakage import probe_accuracy

# The highest `Metric.version` of the built-ins.
METRICS_VERSION = 2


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
    concept_vectors: Array | None = None
    """(images, activations, dimensions), where the bottleneck is more than the scores."""
    intervention_shares: Array | None = None
    """(steps,) the share of each image's concepts that is corrected, from 0 to 1."""
    intervened: Mapping[str, Array] = field(default_factory=dict)
    """For each policy, the (steps, images) classes predicted after its corrections."""
    dci_depth: int = DEPTH

    @cached_property
    def _dci(self) -> Dci:
        return dci(self.truth, self.scores, self.dci_depth)

    @cached_property
    def _true_concept_accuracy(self) -> float:
        return probe_accuracy(self.truth, self.labels)

    @cached_property
    def _interventions(self) -> dict[str, tuple[Array, Array]]:
        """For each policy, the shares of the concepts corrected and the task F1 at each."""
        if self.intervention_shares is None:
            return {}
        return {
            policy: (self.intervention_shares, np.array([task_f1(self.labels, s) for s in steps]))
            for policy, steps in self.intervened.items()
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
    version: int = 1
    """Raise it when the definition changes. Values of different versions are never compared."""
