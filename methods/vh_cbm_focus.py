"""VH-CBM that finds where to look, and keeps class and appearance apart."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from benchmark._common import Array
from benchmark.datasets import UNKNOWN
from benchmark.methods._concepts.true_scores import TrueScores
from benchmark.methods._contract import About, Inputs, Need, TrainingData
from benchmark.methods._features.views import REGIONS, training_views
from benchmark.methods._gp.class_aware import CLASS_GAIN, ConceptModel
from benchmark.methods._heads.values import DrawnValues, fit_value_head
from benchmark.methods._method import Corrector, correction_scores
from benchmark.methods._view_cbm import ViewCbm


class VhCbmFocus(ViewCbm):
    name = "vh-cbm-focus"
    about = About(
        description="Gaussian processes on regions of the picture, and on the class.",
        is_quick=True,
        also_with=("random",),
    )
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.PATCH_TOKENS})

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

    def _fit_concepts(self, data: TrainingData) -> Array:
        config = self.config
        self.views, features = training_views(data.train, config.regions, data.seed)
        self.concepts = ConceptModel.fit(
            features,
            self.views.slices,
            data,
            class_gain=config.class_gain,
            per_concept=config.per_concept,
        )
        return features

    def _fit_head(
        self, outputs: Array, predicted: Array, val_predicted: Array, data: TrainingData
    ) -> None:
        """With `drawn_share`, to a mix of predictions and of values that are drawn from the GPs."""
        if not self.config.drawn_share:
            super()._fit_head(outputs, predicted, val_predicted, data)
            return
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

    def details(self) -> dict[str, Any]:
        return {"regions": len(self.views.slices) - 1, "class_weight": self._class_weights()}
