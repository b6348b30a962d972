"""VH-CBM (Debole et al., 2026): a few expert labels, spread through frozen embeddings by GPs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema, least_confidence
from benchmark.methods._contract import Head, Inputs, Method, Prediction, TrainingData
from benchmark.methods._gp.belief import Belief
from benchmark.methods._gp.closed_form import ClosedFormGp
from benchmark.methods._heads.dense import expected_task_probabilities, fit_sampled_head
from benchmark.methods._parts.numerics import array, gp_device, tensor
from benchmark.methods._parts.scaling import Standardiser

if TYPE_CHECKING:
    from benchmark.methods._gp.variational import VariationalGp


class VhCbmRandom(Method):
    name = "vh-cbm-random"

    @dataclass(frozen=True)
    class Config:
        solver: Literal["closed-form", "svgp"] = "closed-form"
        svgp_steps: int = 8_000

    def fit(self, data: TrainingData) -> None:
        # 1. Standardise and normalise the embeddings.
        self._scaler, self._device = Standardiser.fit(data.train.embeddings), gp_device(data.device)
        train, val = self._points(data.train), self._points(data.val)
        # 2. Fit a GP per concept to the annotated images.
        self._gp = self._fit_gp(train, data)
        # 3. Fit the task head to scores sampled from the GPs, on all training images.
        self.head = fit_sampled_head(self._gp.believe(train), self._gp.believe(val), data)

    def predict(self, inputs: Inputs) -> Prediction:
        return self._prediction(self._gp.believe(self._points(inputs)))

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

    def _state(self) -> dict[str, Array]:
        """All that `predict` needs, for a saved model."""
        assert self.head is not None and isinstance(self._gp, ClosedFormGp)
        return self._gp.state() | vars(self._scaler) | vars(self.head)

    def _restore(self, state: dict[str, Array], schema: Schema) -> None:
        self._scaler, self._device = Standardiser(state["mean"], state["scale"]), "cpu"
        self._gp = ClosedFormGp.from_state(state, schema)
        self.head = Head(state["weight"], state["bias"])


class VhCbmActive(VhCbmRandom):
    name = "vh-cbm-active"
    acquisition = "uncertainty"
