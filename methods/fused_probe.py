"""A control: the probes with all that vh-cbm-fusion gets for free."""

from dataclasses import dataclass

import numpy as np

from benchmark._common import Array
from benchmark.methods._contract import About, TrainingData
from benchmark.methods._features.fused import FusedViews, Parts, fused_views
from benchmark.methods._gp.common_kernel import StandardAnswers
from benchmark.methods._solvers.probe import Probes
from benchmark.methods.class_probe import LpClass
from benchmark.methods.vh_cbm_fusion import VhCbmFusion

_TEXT_GAINS = (0.0, 2.0, 4.0, 8.0)
"""Logits for each standard deviation of an answer."""


class LpClassFusion(LpClass):
    """Its logits start from gain · text weight · zero-shot score. The gain is cross-validated."""

    name = "lp-class+fusion"
    about = About(description="lp-class+tokens with vh-cbm-fusion's views and text prior.")
    needs = VhCbmFusion.needs
    _views: FusedViews

    @dataclass(frozen=True)
    class Config(Parts, LpClass.Config):
        pass

    def _fit_views(self, data: TrainingData) -> tuple[FusedViews, Array]:
        return fused_views(data, self.config)

    def _tuned(
        self, probes: Probes, features: Array, data: TrainingData
    ) -> tuple[Probes, float, Array]:
        weights = self._views.text_weights(features, StandardAnswers.of(data))
        if weights is None:
            return super()._tuned(probes, features, data)
        offsets = features[data.annotated_rows, -len(weights) :] * weights
        trials = {gain: probes.with_offsets(gain * offsets) for gain in _TEXT_GAINS}
        best_c = {gain: trial.cross_validate(data.seed) for gain, trial in trials.items()}
        gain = min(trials, key=lambda each: trials[each].held_out_loss)
        return trials[gain], self.config.c or best_c[gain], np.diag(gain * weights)
