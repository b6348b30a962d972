"""A control: the probes with what our own methods get for free, the class as an input."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from benchmark._common import Array
from benchmark.methods._concepts.class_mixture import ClassMixture
from benchmark.methods._concepts.layout import concept_probabilities
from benchmark.methods._contract import About, Inputs, Need, Prediction, TrainingData
from benchmark.methods._features.task_features import TaskPredictor
from benchmark.methods._features.views import REGIONS, Describer, features_of, training_views
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._method import Method
from benchmark.methods._solvers.probe import Probes
from benchmark.metrics import decide_concepts, f1_thresholds


class LpClass(Method):
    """p(concept | image) = Σ_y p(y | image) · probe(image, one-hot y)."""

    name = "lp-class"
    about = About(description="lp-budget that also reads the predicted class.", is_quick=True)
    regions = 0

    @dataclass(frozen=True)
    class Config:
        c: PositiveFloat | None = None
        thresholds: bool = True

    def fit(self, data: TrainingData) -> None:
        self._schema = data.schema
        self._views, features = self._fit_views(data)
        self._task, class_probabilities = TaskPredictor.of(data, features, self._views)
        rows = data.annotated_rows
        # Together, the views are of length about 1, as the one-hot class is.
        scale = len(self._views.slices) ** -0.5
        width = self._views.slices[-1].stop
        one_hot = np.eye(len(data.classes), dtype=np.float32)[data.labels[rows]]
        points = np.hstack([scale * features[rows, :width], one_hot])
        probes = Probes(points, data.annotations[rows], data.schema, data.device)
        probes, self._c, of_scores = self._tuned(probes, features, data)
        weight, bias = probes.fit(self._c)
        self._weight = np.vstack([scale * weight[:width], of_scores])
        self._class_logits = weight[width:] + bias

        predicted = self._mixed(features, class_probabilities)
        self.head = fit_head(predicted, self._probabilities(data.val), data)
        self._thresholds = f1_thresholds(predicted) if self.config.thresholds else 0.5

    def _fit_views(self, data: TrainingData) -> tuple[Describer, Array]:
        return training_views(data.train, self.regions, data.seed)

    def _tuned(
        self, probes: Probes, features: Array, data: TrainingData
    ) -> tuple[Probes, float, Array]:
        """The probes, their C, and the fixed weights of any features after the views."""
        c = self.config.c or probes.cross_validate(data.seed)
        return probes, c, np.zeros((0, data.schema.width), dtype=np.float32)

    def _mixed(self, features: Array, class_probabilities: Array) -> Array:
        logits = features @ self._weight

        def given_classes(classes: Array) -> Array:
            each = (logits + self._class_logits[column] for column in classes.T)
            return np.stack([concept_probabilities(own, self._schema) for own in each], axis=1)

        return ClassMixture.of(class_probabilities, given_classes).mean()

    def _probabilities(self, inputs: Inputs) -> Array:
        features = features_of(self._views, inputs)
        return self._mixed(features, self._task(features))

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        probabilities = self._probabilities(inputs)
        return Prediction(
            concept_scores=probabilities,
            concept_probabilities=probabilities,
            concept_decisions=decide_concepts(probabilities, self._thresholds, self._schema.owners),
            task_probabilities=self.head.probabilities(probabilities),
        )

    def heat_maps(self, inputs: Inputs) -> Array | None:
        decisions = self.predict(inputs).decisions(self._schema)
        return self._views.heat_maps(inputs, self._weight, decisions, self._schema)

    def details(self) -> dict[str, Any]:
        return {"c": self._c}


class LpClassTokens(LpClass):
    name = "lp-class+tokens"
    about = About(
        description="lp-class that also reads regions of the picture.", also_with=("focus",)
    )
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.PATCH_TOKENS})
    regions = REGIONS
