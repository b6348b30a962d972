"""Controls: the task probe with no bottleneck, plain and with classes or groups balanced."""

from dataclasses import replace

import numpy as np

from benchmark._common import Array
from benchmark.methods._contract import (
    About,
    Inputs,
    Need,
    Prediction,
    Role,
    Supervision,
    TrainingData,
)
from benchmark.methods._features.task_probe import TaskProbe
from benchmark.methods._method import Method
from benchmark.metrics import class_weights

_MOST_ROWS = 200_000


class BlackBox(Method):
    name = "black-box"
    about = About(role=Role.BLACK_BOX, is_quick=True)
    supervision = Supervision.NONE
    predicts_concepts = False

    def fit(self, data: TrainingData) -> None:
        self._probe = TaskProbe.fit(data)
        self._width = data.schema.width

    def predict(self, inputs: Inputs) -> Prediction:
        no_concepts = np.zeros((len(inputs), self._width), dtype=np.float32)
        return Prediction(
            concept_scores=no_concepts,
            concept_probabilities=None,
            concept_decisions=no_concepts,
            task_probabilities=self._probe(inputs),
        )

    def intervene(self, inputs: Inputs, known: Array) -> Array:
        raise NotImplementedError("the method has no concepts to correct")


def _balanced_rows(groups: Array, seed: int) -> Array:
    """As many rows of each group as the largest has, by repeating those of the others."""
    order = np.random.RandomState(seed).permutation(len(groups))
    names, sizes = np.unique(groups, return_counts=True)
    size = min(sizes.max(initial=0), _MOST_ROWS // max(len(names), 1))
    return np.array([np.resize(order[groups[order] == name], size) for name in names], int).ravel()


class BalancedBlackBox(BlackBox):
    name = "black-box+balanced"
    about = About(role=Role.BLACK_BOX, description="black-box, with all classes made as common.")

    def _groups(self, data: TrainingData) -> tuple[Array, Array]:
        """Of the training and the validation images."""
        return data.labels, data.val_labels

    def fit(self, data: TrainingData) -> None:
        train, val = (_balanced_rows(groups, data.seed) for groups in self._groups(data))
        balanced = replace(data, train=data.train.select(train), labels=data.labels[train])
        super().fit(replace(balanced, val=data.val.select(val), val_labels=data.val_labels[val]))
        # Rare classes are favoured already, so this cancels the weights of the rule for all rows.
        head = self._probe.head
        bias = head.bias - np.log(class_weights(data.labels, len(data.classes)))
        self._probe = replace(self._probe, head=replace(head, bias=bias))


class GroupBlackBox(BalancedBlackBox):
    name = "black-box+groups"
    about = About(role=Role.GIVEN_GROUPS, description="black-box, with all groups made as common.")
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.SUBGROUPS})

    def _groups(self, data: TrainingData) -> tuple[Array, Array]:
        assert data.subgroups is not None
        assert data.val_subgroups is not None
        classes = len(data.classes)
        return (
            data.subgroups * classes + data.labels,
            data.val_subgroups * classes + data.val_labels,
        )
