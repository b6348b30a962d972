"""The base class of every method: two required steps, and optional abilities."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema, least_confidence
from benchmark.methods._contract import Head, Inputs, Need, Prediction, Supervision, TrainingData
from benchmark.methods._state import State, pack, unpack
from benchmark.methods._true_scores import TrueScores

_Value = TypeVar("_Value")
_SCALE_ROWS = 1_000
_TRUE_SCORES = "true scores"
SAME_PROBABILITY = 1e-3
"""Task probabilities that differ by less are one answer, up to rounding."""


@dataclass
class _Notes:
    """What the base class keeps of a fit, for the default `intervene`."""

    data: TrainingData | None = None
    true_scores: TrueScores | None = None
    latest: dict[str, tuple[Inputs, Any]] = field(default_factory=dict)


def _noting(fit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(fit)
    def fit_and_note(self: "Method", data: TrainingData, *more: Any, **options: Any) -> Any:
        vars(self)["_method_notes"] = _Notes(data)
        return fit(self, data, *more, **options)

    return fit_and_note


class Method(ABC):
    """A concept bottleneck model. A new instance is fitted for every budget step.

    Only `fit` and `predict` are required.
    """

    name: ClassVar[str]
    supervision: ClassVar[Supervision] = Supervision.BUDGET
    needs: ClassVar[frozenset[Need]] = frozenset({Need.IMAGE_EMBEDDINGS})
    acquisition: ClassVar[str] = "random"
    bypasses_concepts: ClassVar[bool] = False
    """True if the label also reads the image directly. Every table marks it."""
    predicts_concepts: ClassVar[bool] = True
    """False for a model without a bottleneck, whose concept metrics are then null."""

    @dataclass(frozen=True)
    class Config:
        """A method's settings: a frozen dataclass in which every field has a default."""

    head: Head | None = None
    """If the task probabilities are `head.probabilities(concept_scores)`, set it in `fit`."""

    def __init__(self, config: Any = None) -> None:
        self.config: Any = self.Config() if config is None else config

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # The default `intervene` reads the scores' scale off training images, whoever calls `fit`.
        cls.fit = _noting(cls.fit)  # type: ignore[method-assign]

    @abstractmethod
    def fit(self, data: TrainingData) -> None:
        """Learn from the training images, their task labels and the annotations so far."""

    @abstractmethod
    def predict(self, inputs: Inputs) -> Prediction:
        """Each row's result must not depend on the other rows."""

    def intervene(self, inputs: Inputs, known: Array) -> Array:
        """(images, classes) task probabilities, given that `known` is true.

        `known` is (images, concepts) value indices, −1 where the concept is not corrected. With
        nothing known, the result is `predict`'s. By default each known concept's scores become
        those at which its true value has probability 0.99 or more, and `head` reads them.
        """
        if self.head is None:
            raise NotImplementedError("the method defines neither `intervene` nor `head`")
        if not self._for_latest("head decides", inputs, self._head_decides):
            raise NotImplementedError(
                "the method's `head` does not give its task probabilities; define `intervene`"
            )
        scores = self._latest_prediction(inputs).concept_scores
        return self.head.probabilities(self._correction_scores().correct(scores, known))

    def uncertainty(self, inputs: Inputs, schema: Schema) -> Array:
        """(images, concepts), higher where a label is wanted more. By default least confidence."""
        probabilities = self.predict(inputs).as_arrays().concept_probabilities
        if probabilities is None:
            raise NotImplementedError("active acquisition needs probabilities or `uncertainty`")
        return least_confidence(probabilities, schema.owners)

    def posterior_samples(self, inputs: Inputs, draws: int, seed: int) -> Array:
        """(draws, images, activations) probabilities. One draw is one model, for all images."""
        raise NotImplementedError("the method has no posterior; define `posterior_samples`")

    def heat_maps(self, inputs: Inputs) -> Array | None:
        """(images, concepts, rows, columns) weights: where each concept was looked for."""
        return None

    def get_state(self) -> State:
        """All that `predict` and `intervene` need, as arrays and JSON.

        By default the instance's attributes, if they are arrays, a `Head`, a `Schema`, JSON values
        or containers of these.
        """
        own = {k: v for k, v in vars(self).items() if k not in ("config", "_method_notes")}
        return pack(own)

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        """Become, on the CPU, the fitted method that gave `state`. `config` is already set."""
        vars(self).update(unpack(state))

    def fits_every_step(self) -> bool:
        """False to be fitted at the last budget only, which random acquisition allows."""
        return True

    def details(self) -> dict[str, Any]:
        """JSON values that `fit` chose, to be kept in the record."""
        return {}

    def _fit_notes(self) -> _Notes:
        notes: _Notes = vars(self).setdefault("_method_notes", _Notes())
        return notes

    def _for_latest(self, what: str, inputs: Inputs, compute: Callable[[Inputs], _Value]) -> _Value:
        """`compute(inputs)`, kept for the latest inputs: a curve corrects the same images often."""
        latest = self._fit_notes().latest
        entry = latest.get(what)
        if entry is None or entry[0] is not inputs:
            entry = latest[what] = inputs, compute(inputs)
        value: _Value = entry[1]
        return value

    def _latest_prediction(self, inputs: Inputs) -> Prediction:
        return self._for_latest("prediction", inputs, lambda each: self.predict(each).as_arrays())

    def _head_decides(self, inputs: Inputs) -> bool:
        """Whether `head` is what labels these images, and no stand-in."""
        if self.head is None:
            return False
        prediction = self._latest_prediction(inputs)
        by_head = self.head.probabilities(prediction.concept_scores)
        return np.allclose(by_head, prediction.task_probabilities, atol=SAME_PROBABILITY)

    def _correction_scores(self) -> TrueScores:
        notes = self._fit_notes()
        if notes.true_scores is None:
            if notes.data is None:
                raise NotImplementedError("the method has not been fitted")
            train, schema = notes.data.train, notes.data.schema
            rows = np.sort(np.random.RandomState(0).permutation(len(train))[:_SCALE_ROWS])
            sample = self.predict(train.select(rows)).as_arrays()
            probabilities = sample.concept_probabilities
            if probabilities is None:
                probabilities = sample.decisions(schema)
            likeliest = schema.activations(schema.most_probable(probabilities))
            certain = self._certain_scores(schema, sample.concept_scores, probabilities)
            notes.true_scores = certain.no_weaker_than(sample.concept_scores, likeliest)
        return notes.true_scores

    def _certain_scores(self, schema: Schema, scores: Array, probabilities: Array) -> TrueScores:
        return TrueScores.infer(schema, scores, probabilities)


def linear_head(method: Method, inputs: Inputs) -> tuple[Head, TrueScores] | None:
    """The head that labels `inputs`, and what a correction writes for it. None for a stand-in."""
    if method.head is None or not method._head_decides(inputs):
        return None
    return method.head, method._correction_scores()


def saved_state(method: Method) -> State:
    """`get_state`, with what the default `intervene` has learned of the scores' scale."""
    state = method.get_state()
    if method.head is None:
        return state
    true = method._correction_scores()
    return State(state.arrays | {_TRUE_SCORES: np.stack([true.absent, true.present])}, state.values)


def restore_state(method: Method, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
    """The inverse of `saved_state`, into a new instance."""
    arrays = dict(state.arrays)
    if _TRUE_SCORES in arrays:
        method._fit_notes().true_scores = TrueScores(schema, *arrays.pop(_TRUE_SCORES))
    method.set_state(State(arrays, state.values), schema, classes)
