"""VH-CBM that finds where to look, and keeps class and appearance apart."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from benchmark._common import Array
from benchmark.datasets import UNKNOWN
from benchmark.methods._concepts.class_mixture import ClassMixture
from benchmark.methods._concepts.true_scores import TrueScores
from benchmark.methods._contract import About, Inputs, Need, Prediction, TrainingData
from benchmark.methods._features.task_features import TaskPredictor
from benchmark.methods._features.views import REGIONS, features_of, training_views
from benchmark.methods._gp.class_aware import CLASS_GAIN, ConceptModel
from benchmark.methods._heads.dense import fit_head
from benchmark.methods._heads.values import DrawnValues, fit_value_head
from benchmark.methods._method import Corrector, Method, correction_scores
from benchmark.metrics import decide_concepts, f1_thresholds


class VhCbmFocus(Method):
    name = "vh-cbm-focus"
    about = About(
        description="Gaussian processes on regions of the picture, and on the class.",
        is_quick=True,
        also_with=("random",),
    )
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.PATCH_TOKENS})
    acquisition = "focus"

    @dataclass(frozen=True)
    class Config:
        regions: Annotated[int, Field(ge=0, le=32)] = REGIONS
        """Kinds of region. 1 is the mean of all tokens, and 0 the embedding alone."""
        class_gain: Annotated[float, Field(ge=0, le=1)] = CLASS_GAIN
        """The share of a concept's leave-one-out error that the class must remove to be used."""
        per_concept: bool = True
        """False gives all concepts the same kernel weights."""
        thresholds: bool = True
        drawn_share: Annotated[float, Field(ge=0, le=1)] = 0.0
        """Above 0, one linear head replaces the common one, with this share of drawn 0/1 rows."""
        propagate: bool = True
        """Under that one head, whether a correction updates the other concepts."""

    def fit(self, data: TrainingData) -> None:
        config, self._schema = self.config, data.schema
        # 1. Describe each image by its embedding and its regions, and predict its class.
        self.views, features = training_views(data.train, config.regions, data.seed)
        self._task, class_probabilities = TaskPredictor.of(data, features, self.views)
        # 2. Fit a GP per concept to the annotated images and their true classes.
        self.concepts = concepts = ConceptModel.fit(
            features,
            self.views.slices,
            data,
            class_gain=config.class_gain,
            per_concept=config.per_concept,
        )
        outputs = concepts.outputs(features)
        predicted = self._mix(outputs, class_probabilities).mean()
        self._thresholds = np.full(data.schema.width, 0.5)
        if config.thresholds:
            self._thresholds = f1_thresholds(predicted)
        # 3. Fit the task head.
        val_predicted = self._mixture(data.val).mean()
        if config.drawn_share:
            self._fit_one_head(outputs, predicted, val_predicted, data)
        else:
            self.head = fit_head(predicted, val_predicted, data)

    def _fit_one_head(
        self, outputs: Array, predicted: Array, val_predicted: Array, data: TrainingData
    ) -> None:
        """To a mix of predictions and of values that are drawn from the GPs."""
        random = np.random.RandomState(data.seed)

        def rows(given_class: Array, labels: Array, predictions: Array) -> DrawnValues:
            drawn = DrawnValues.of(given_class, labels, data.schema, random)
            return drawn.mixed_with(predictions, self.config.drawn_share, random)

        answers = data.schema.activations(data.annotations)
        given_class = self.concepts.probabilities(outputs, data.labels)
        train = rows(np.where(np.isnan(answers), given_class, answers), data.labels, predicted)
        val_outputs = self.concepts.outputs(self._features(data.val))
        val_given_class = self.concepts.probabilities(val_outputs, data.val_labels)
        val = rows(val_given_class, data.val_labels, val_predicted)
        self.head = fit_value_head(train, val, data)
        absent = np.zeros(data.schema.width, dtype=np.float32)
        self.correction_scores = TrueScores(data.schema, absent, absent + 1)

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

    def corrector(self, inputs: Inputs) -> Corrector:
        """Under one head, known concepts take their values and others follow through the class."""
        if self.common_head is not None:
            return super().corrector(inputs)
        uncorrected = self._mixture(inputs)

        def corrected(known: Array) -> Array:
            assert self.head is not None
            mixture = uncorrected
            if self.config.propagate and (known != UNKNOWN).any():
                mixture = mixture.given(self._schema.activations(known), self._schema)
            return self.head.probabilities(correction_scores(self).correct(mixture.mean(), known))

        return corrected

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

    def details(self) -> dict[str, Any]:
        weights = self.concepts.kernel_weights.astype(float).round(3)
        return {
            "regions": len(self.views.projections) - 1,
            "class_weight": weights[:, -2].tolist(),
        }
