"""What vh-cbm-focus and vh-cbm-fusion share: all but the views and the concepts' prior."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from benchmark._common import Array
from benchmark.methods._concepts.class_mixture import ClassMixture
from benchmark.methods._contract import Inputs, Prediction, TrainingData
from benchmark.methods._features.task_features import TaskPredictor
from benchmark.methods._features.views import Describer, features_of
from benchmark.methods._gp.class_aware import ConceptModel
from benchmark.methods._gp.evidence import CLASS
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._method import Method
from benchmark.metrics import decide_concepts, f1_thresholds


class ViewCbm(Method):
    """p(concept | image) = Σ_y p(y | image) · GP(the image's views, y)."""

    acquisition = "focus"
    views: Describer
    concepts: ConceptModel

    @abstractmethod
    def _fit_concepts(self, data: TrainingData) -> Array:
        """Set `views` and `concepts`, and return the training images' features."""

    def fit(self, data: TrainingData) -> None:
        self._schema = data.schema
        # 1. Describe each image by its views, and fit a GP per concept, given the true classes.
        features = self._fit_concepts(data)
        # 2. Predict the class, and mix the concepts over it.
        self._task, class_probabilities = TaskPredictor.of(data, features, self.views)
        outputs = self.concepts.outputs(features)
        predicted = self._mix(outputs, class_probabilities).mean()
        self._thresholds = np.full(data.schema.width, 0.5)
        if self.config.thresholds:
            self._thresholds = f1_thresholds(predicted)
        # 3. Fit the task head.
        self._fit_head(outputs, predicted, self._mixture(data.val).mean(), data)

    def _fit_head(
        self, outputs: Array, predicted: Array, val_predicted: Array, data: TrainingData
    ) -> None:
        self.head = fit_head(predicted, val_predicted, data)

    def _mix(self, outputs: Array, class_probabilities: Array) -> ClassMixture:
        given_classes = partial(self.concepts.probabilities, outputs[:, None])
        return ClassMixture.of(class_probabilities, given_classes)

    def _features(self, inputs: Inputs) -> Array:
        return features_of(self.views, inputs)

    def _mixture(self, inputs: Inputs) -> ClassMixture:
        features = self._features(inputs)
        return self._mix(self.concepts.outputs(features), self._task(features))

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        probabilities = self._mixture(inputs).mean()
        return Prediction(
            concept_scores=probabilities,
            concept_probabilities=probabilities,
            concept_decisions=decide_concepts(probabilities, self._thresholds, self._schema.owners),
            task_probabilities=self.head.probabilities(probabilities),
        )

    def score_std(self, inputs: Inputs) -> Array:
        """(images, activations): the posterior spread of the logits, in the likeliest class."""
        features = self._features(inputs)
        concepts = self.concepts
        labels = self._task(features).argmax(axis=1)
        variance = concepts.variance(features, labels)[:, self._schema.owners]
        return np.asarray(concepts.link.slope[labels] * np.sqrt(concepts.error_scale * variance))

    def posterior_samples(self, inputs: Inputs, draws: int, seed: int) -> Array:
        features = self._features(inputs)
        outputs = self.concepts.outputs(features)
        class_probabilities = self._task(features)
        labels = class_probabilities.argmax(axis=1)
        drawn = outputs + self.concepts.deviations(features, labels, draws, seed)
        return np.stack([self._mix(each, class_probabilities).mean() for each in drawn])

    def heat_maps(self, inputs: Inputs) -> Array | None:
        decisions = self.predict(inputs).decisions(self._schema)
        return self.views.heat_maps(inputs, self.concepts.feature_weights, decisions, self._schema)

    def _class_weights(self) -> Any:
        return self.concepts.kernel_weights[:, CLASS].astype(float).round(3).tolist()
