"""VH-CBM (Debole et al., 2026): a few expert labels, spread through frozen embeddings by GPs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema, least_confidence
from benchmark.methods._contract import Head, Inputs, Prediction, TrainingData
from benchmark.methods._gp.belief import Belief
from benchmark.methods._gp.closed_form import ClosedFormGp
from benchmark.methods._heads.dense import expected_task_probabilities, fit_sampled_head
from benchmark.methods._method import SAME_PROBABILITY, Method
from benchmark.methods._parts.numerics import array, gp_device, tensor
from benchmark.methods._parts.scaling import Standardiser
from benchmark.methods._state import State
from benchmark.methods._true_scores import TrueScores

if TYPE_CHECKING:
    from benchmark.methods._gp.variational import VariationalGp


class VhCbmRandom(Method):
    name = "vh-cbm-random"

    @dataclass(frozen=True)
    class Config:
        solver: Literal["closed-form", "svgp"] = "closed-form"
        svgp_steps: int = 8_000

    def fit(self, data: TrainingData) -> None:
        self._schema = data.schema
        # 1. Standardise and normalise the embeddings.
        self._scaler, self._device = Standardiser.fit(data.train.embeddings), gp_device(data.device)
        train, val = self._points(data.train), self._points(data.val)
        # 2. Fit a GP per concept to the annotated images.
        self._gp = self._fit_gp(train, data)
        # 3. Fit the task head to scores sampled from the GPs, on all training images.
        self.head = fit_sampled_head(self._gp.believe(train), self._gp.believe(val), data)

    def predict(self, inputs: Inputs) -> Prediction:
        return self._prediction(self._gp.believe(self._points(inputs)))

    def intervene(self, inputs: Inputs, known: Array) -> Array:
        assert self.head is not None
        belief = self._for_latest("belief", inputs, lambda i: self._gp.believe(self._points(i)))
        corrected = belief.corrected(known, self._correction_scores())
        return expected_task_probabilities(corrected, self.head)

    def _correction_scores(self) -> TrueScores:
        return TrueScores.of_logits(self._schema)

    def _head_decides(self, inputs: Inputs) -> bool:
        # It does, averaged over sampled scores, unless a subclass predicts in its own way.
        ours = VhCbmRandom.intervene(self, inputs, np.full((len(inputs), len(self._schema)), -1))
        theirs = self._latest_prediction(inputs).task_probabilities
        return np.allclose(ours, theirs, atol=SAME_PROBABILITY)

    def _prediction(self, belief: Belief) -> Prediction:
        assert self.head is not None
        return Prediction(
            concept_scores=array(belief.scores),
            concept_probabilities=array(belief.probabilities()),
            task_probabilities=expected_task_probabilities(belief, self.head),
        )

    def uncertainty(self, inputs: Inputs, schema: Schema) -> Array:
        probabilities = self._gp.believe(self._points(inputs)).probabilities()
        return least_confidence(array(probabilities), schema.owners)

    def details(self) -> dict[str, Any]:
        return {**self._gp.details(), "device": self._device}

    def _points(self, inputs: Inputs) -> Tensor:
        return tensor(self._scaler.to_sphere(inputs.embeddings), self._device)

    def _fit_gp(self, train: Tensor, data: TrainingData) -> "ClosedFormGp | VariationalGp":
        labelled = train[data.annotated_rows], data.annotations[data.annotated_rows], data.schema
        if self.config.solver == "closed-form":
            return ClosedFormGp.fit(*labelled)
        from benchmark.methods._gp.variational import VariationalGp

        return VariationalGp.fit(*labelled, self.config.svgp_steps)

    def get_state(self) -> State:
        assert self.head is not None
        if not isinstance(self._gp, ClosedFormGp):
            raise NotImplementedError("only solver=closed-form has a state")
        return State(self._gp.state() | vars(self._scaler) | vars(self.head))

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        arrays, self._schema = state.arrays, schema
        self._scaler, self._device = Standardiser(arrays["mean"], arrays["scale"]), "cpu"
        self._gp = ClosedFormGp.from_state(arrays, schema)
        self.head = Head(arrays["weight"], arrays["bias"])


class VhCbmActive(VhCbmRandom):
    name = "vh-cbm-active"
    acquisition = "uncertainty"
