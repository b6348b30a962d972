"""vh-cbm-focus with text as its prior mean, more ways to look, and no needless background."""

from dataclasses import dataclass
from typing import Any

from benchmark._common import Array
from benchmark.methods._contract import About, Need, TrainingData
from benchmark.methods._features.fused import FusedViews, Parts, fused_views
from benchmark.methods._gp.class_aware import ConceptModel
from benchmark.methods._gp.common_kernel import StandardAnswers
from benchmark.methods._view_cbm import ViewCbm


class VhCbmFusion(ViewCbm):
    name = "vh-cbm-fusion"
    about = About(
        description="vh-cbm-focus with a text prior, a zoom and a second backbone.",
        also_with=("random",),
    )
    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.PATCH_TOKENS, Need.ZOOM, Need.IMAGE_TEXT_VIEW})
    views: FusedViews

    @dataclass(frozen=True)
    class Config(Parts):
        thresholds: bool = True

    def _fit_concepts(self, data: TrainingData) -> Array:
        self.views, features = fused_views(data, self.config)
        answers = StandardAnswers.of(data)
        self._text_weights = weights = self.views.text_weights(features, answers)
        self.concepts = ConceptModel.fit(
            features,
            self.views.slices,
            data,
            prior_slopes=None if weights is None else weights * answers.spread,
        )
        return features

    def details(self) -> dict[str, Any]:
        weights = self._text_weights
        return {
            "views": len(self.views.slices),
            "removes_surround": self.views.surround is not None,
            "text_weight": None if weights is None else weights.astype(float).round(3).tolist(),
            "class_weight": self._class_weights(),
        }
