"""The linear probes on vh-cbm-focus's views, which separates its features from its method."""

from benchmark._common import Array
from benchmark.methods._contract import About, Inputs, Need, Supervision, TrainingData
from benchmark.methods._features.views import REGIONS, features_of, training_views
from benchmark.methods.linear_probe import LpBudget


class LpBudgetTokens(LpBudget):
    name = "lp-budget+tokens"
    about = About(description="lp-budget that also reads regions of the picture.")
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.PATCH_TOKENS})

    def _fit_points(self, data: TrainingData) -> Array:
        self._views, features = training_views(data.train, REGIONS, data.seed)
        return self._shortened(features)

    def _points(self, inputs: Inputs) -> Array:
        return self._shortened(features_of(self._views, inputs))

    def heat_maps(self, inputs: Inputs) -> Array | None:
        decisions = self.predict(inputs).decisions(self._schema)
        return self._views.heat_maps(inputs, self._weight, decisions, self._schema)

    def _shortened(self, features: Array) -> Array:
        """Of length about 1, which the probes' range of penalties is meant for."""
        shortened: Array = features / len(self._views.projections) ** 0.5
        return shortened


class LpAllTokens(LpBudgetTokens):
    name = "lp-all+tokens"
    about = About(description="lp-budget+tokens with every concept label.")
    supervision = Supervision.FULL
