"""Controls: the task probe with no bottleneck, plain and with classes or groups balanced."""

import numpy as np

from benchmark._common import Array
from benchmark.methods._contract import (
    About,
    Head,
    Inputs,
    Need,
    Prediction,
    Role,
    Supervision,
    TrainingData,
)
from benchmark.methods._features.task_probe import TaskProbe
from benchmark.methods._method import Method
from benchmark.methods._training.scaling import Standardiser
from benchmark.metrics import class_weights

_RIDGES = (1.0, 10.0, 0.1, 0.01, 0.001)
_UNSEEN_LOGIT = -30.0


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


def _weighted_head(points: Array, labels: Array, groups: Array, classes: int, ridge: float) -> Head:
    """A softmax regression in which every group weighs the same. `ridge` is per standard unit."""
    from sklearn.linear_model import LogisticRegression

    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    model = LogisticRegression(C=points.shape[1] / ridge, tol=1e-3, max_iter=500)
    model.fit(points, labels, sample_weight=1 / (len(sizes) * sizes[members]))
    weight = np.zeros((points.shape[1], classes), dtype=np.float32)
    bias = np.full(classes, _UNSEEN_LOGIT, dtype=np.float32)
    bias[model.classes_] = 0
    # Of two classes, scikit-learn keeps the second one's logit alone.
    fitted = model.classes_[-len(model.coef_) :]
    weight[:, fitted] = model.coef_.T
    bias[fitted] = model.intercept_
    return Head(weight, bias)


class BalancedBlackBox(BlackBox):
    name = "black-box+balanced"
    about = About(role=Role.BLACK_BOX, description="Here all classes weigh the same.")

    def _groups(self, data: TrainingData) -> tuple[Array, Array]:
        """Of the training and the validation images."""
        return data.labels, data.val_labels

    def _quality(self, accuracies: list[float]) -> float:
        """From each group's, on validation images."""
        return float(np.mean(accuracies))

    def fit(self, data: TrainingData) -> None:
        self._width = data.schema.width
        classes = len(data.classes)
        scaler = Standardiser.fit(data.train.embeddings)
        train, val = (scaler.to_sphere(split.embeddings) for split in (data.train, data.val))
        groups, val_groups = self._groups(data)

        def quality(head: Head) -> float:
            is_right = head.probabilities(val).argmax(axis=1) == data.val_labels
            return self._quality([is_right[val_groups == g].mean() for g in np.unique(val_groups)])

        # Weights count for little until a strong ridge keeps the rare images from being memorised.
        heads = (_weighted_head(train, data.labels, groups, classes, ridge) for ridge in _RIDGES)
        head = max(heads, key=quality) if len(val) else next(heads)
        # Rare classes are favoured already, so this cancels the weights of the rule for all rows.
        bias = head.bias - np.log(class_weights(data.labels, classes))
        self._probe = TaskProbe(scaler, Head(head.weight, bias))


class GroupBlackBox(BalancedBlackBox):
    name = "black-box+groups"
    about = About(role=Role.GIVEN_GROUPS, description="A black box in which they weigh the same.")
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.SUBGROUPS})

    def _groups(self, data: TrainingData) -> tuple[Array, Array]:
        assert data.subgroups is not None
        assert data.val_subgroups is not None
        classes = len(data.classes)
        return (
            data.subgroups * classes + data.labels,
            data.val_subgroups * classes + data.val_labels,
        )

    def _quality(self, accuracies: list[float]) -> float:
        return min(accuracies)
