"""What the methods without concept labels share, and their calibrated (`+cal`) forms."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._concepts.layout import concept_probabilities
from benchmark.methods._concepts.platt import fit_platt
from benchmark.methods._contract import Inputs, Prediction, Supervision, TrainingData
from benchmark.methods._heads.common import has_paper_head
from benchmark.methods._method import Method, about
from benchmark.methods._state import State
from benchmark.methods._training.scaling import Standardiser, unit_rows


def cosines(embeddings: Array, text_embeddings: Array | None) -> Array:
    assert text_embeddings is not None
    similarities: Array = unit_rows(embeddings) @ unit_rows(text_embeddings).T
    return similarities


class LabelFree(Method):
    """Scores become probabilities without labels: standardise, then a sigmoid or a softmax."""

    supervision = Supervision.NONE
    _schema: Schema
    _score_scaler: Standardiser

    @abstractmethod
    def _scores(self, inputs: Inputs) -> Array: ...

    def _remember(self, data: TrainingData) -> Array:
        """Take the training scores' statistics, and return those scores."""
        scores = self._scores(data.train)
        self._schema = data.schema
        self._score_scaler = Standardiser.fit(scores)
        return scores

    def _probabilities(self, scores: Array) -> Array:
        return concept_probabilities(self._score_scaler(scores), self._schema)

    def predict(self, inputs: Inputs) -> Prediction:
        assert self.head is not None
        scores = self._scores(inputs)
        return Prediction(
            concept_scores=scores,
            concept_probabilities=self._probabilities(scores),
            task_probabilities=self.head.probabilities(scores),
        )


class Calibrated(Method):
    """A label-free method's scores and task head, with probabilities fitted to the budget."""

    base: ClassVar[type[LabelFree]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.name = f"{cls.base.name}+cal"
        cls.needs = cls.base.needs
        cls.uses_gpu = cls.base.uses_gpu
        description = f"{cls.base.name}, with probabilities that are fitted to the budget's labels."
        cls.about = replace(about(cls.base), description=description, settings_of=cls.base.name)
        cls.Config = cls.base.Config

    def fit(self, data: TrainingData) -> None:
        def fit_base() -> LabelFree:
            base = self.base(self.config)
            base.fit(replace(data, annotations=data.annotations * 0 - 1))
            base.learn_correction_scores(data)
            return base

        basis = self.base.name, repr(self.config), data.seed, data.labels
        self._base = data.train.once("label-free base", basis, fit_base)
        rows = data.annotated_rows
        standard = self._base._score_scaler(self._base._scores(data.train.select(rows)))
        self._slope, self._intercept = fit_platt(standard, data.annotations[rows], data.schema)
        self.head = self._base.head
        if has_paper_head(self.config):
            self.correction_scores = self._base.correction_scores

    def predict(self, inputs: Inputs) -> Prediction:
        plain = self._base.predict(inputs)
        logits = self._slope * self._base._score_scaler(plain.concept_scores) + self._intercept
        return replace(
            plain, concept_probabilities=concept_probabilities(logits, self._base._schema)
        )

    def get_state(self) -> State:
        base = self._base.get_state()
        return State(base.arrays | {"platt": np.stack([self._slope, self._intercept])}, base.values)

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        arrays = dict(state.arrays)
        self._slope, self._intercept = arrays.pop("platt")
        self._base = self.base(self.config)
        self._base.set_state(State(arrays, state.values), schema, classes)
        self.head = self._base.head

    def details(self) -> dict[str, Any]:
        return self._base.details()
