"""VH-CBM that finds where to look, keeps class and appearance apart, and trusts corrections."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy.special import softmax

from benchmark._common import Array
from benchmark.datasets import UNKNOWN, Schema
from benchmark.methods._concepts.thresholds import decide, f1_thresholds
from benchmark.methods._concepts.true_scores import TrueScores
from benchmark.methods._contract import About, Inputs, Need, Prediction, TrainingData
from benchmark.methods._features.task_features import TaskPredictor
from benchmark.methods._features.views import REGIONS, features_of, tokens_of, training_views
from benchmark.methods._gp.class_aware import CLASS_GAIN, ConceptModel
from benchmark.methods._heads.drawn import ConceptProbabilities, fit_head_to_values
from benchmark.methods._method import Corrector, Method, correction_scores

_LIKELY_CLASSES = 8
_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True, eq=False)
class _Mixture:
    """p(concepts | image) = Σ_y p(y | image) Π_c p(c | image, y), over the likeliest classes."""

    shares: Array
    """(images, components)."""
    components: Array
    """(images, components, activations) probabilities."""

    def mean(self) -> Array:
        return np.asarray((self.shares[:, None] @ self.components)[:, 0].clip(0, 1))

    def given(self, truth: Array, schema: Schema) -> "_Mixture":
        """Bayes' rule, for (images, activations) `truth`: 0, 1, or NaN where unknown."""
        present = truth == 1
        absent = (truth == 0) & schema.binary
        chances = np.where(present[:, None], self.components, 1 - self.components)
        counted = (present | absent)[:, :, None].astype(np.float32)
        evidence = (np.log(np.maximum(chances, _LEAST_PROBABILITY)) @ counted)[:, :, 0]
        log_shares = np.log(np.maximum(self.shares, np.finfo(np.float32).tiny))
        return _Mixture(softmax(log_shares + evidence, axis=1), self.components)


class VhCbmFocus(Method):
    name = "vh-cbm-focus"
    about = About(is_quick=True)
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
        drawn_share: Annotated[float, Field(ge=0, le=1)] = 0.75
        """Of the head's training rows, those that are 0/1 values and not predictions."""
        propagate: bool = True
        """Whether a correction updates the other concepts."""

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
        # 3. Fit the task head to concept values that are drawn from the GPs.
        answers = data.schema.activations(data.annotations)
        given_class = concepts.probabilities(outputs, data.labels)
        train = ConceptProbabilities(np.where(np.isnan(answers), given_class, answers), predicted)
        val_outputs = concepts.outputs(self._features(data.val))
        val = ConceptProbabilities(
            concepts.probabilities(val_outputs, data.val_labels), self._mixture(data.val).mean()
        )
        self.head = fit_head_to_values(train, val, data, config.drawn_share)
        absent = np.zeros(data.schema.width, dtype=np.float32)
        self.correction_scores = TrueScores(data.schema, absent, absent + 1)

    def _mix(self, outputs: Array, class_probabilities: Array) -> _Mixture:
        likeliest = np.argsort(-class_probabilities, axis=1, kind="stable")[:, :_LIKELY_CLASSES]
        shares = np.take_along_axis(class_probabilities, likeliest, axis=1).astype(np.float32)
        components = self.concepts.probabilities(outputs[:, None], likeliest)
        return _Mixture(shares / shares.sum(axis=1, keepdims=True), components)

    def _features(self, inputs: Inputs) -> Array:
        return features_of(self.views, inputs)

    def _mixture(self, inputs: Inputs) -> _Mixture:
        features = self._features(inputs)
        return self._mix(self.concepts.outputs(features), self._task(features))

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        probabilities = self._mixture(inputs).mean()
        return Prediction(
            concept_scores=probabilities,
            concept_probabilities=probabilities,
            concept_decisions=decide(probabilities, self._thresholds, self._schema),
            task_probabilities=self.head.probabilities(probabilities),
        )

    def corrector(self, inputs: Inputs) -> Corrector:
        """Known concepts take their true values, and the others follow through the class."""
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
        """Each region's pooling weights, times its share of what the regions add to the concept."""
        if self.views.regions is None:
            return None
        weights = self.views.regions.pooling_weights(tokens_of(inputs))
        maps = np.einsum("cr,nryx->ncyx", self.concepts.view_shares()[:, 1:], weights)
        return np.asarray(maps / maps.sum(axis=(2, 3), keepdims=True), dtype=np.float32)

    def details(self) -> dict[str, Any]:
        weights = self.concepts.kernel_weights.astype(float).round(3)
        return {
            "regions": len(self.views.projections) - 1,
            "class_weight": weights[:, -2].tolist(),
        }
