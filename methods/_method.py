"""The base class of every method: two required steps, and optional abilities."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

import numpy as np

from benchmark._common import Array, InputError
from benchmark.datasets import Schema
from benchmark.methods._concepts.true_scores import TrueScores
from benchmark.methods._contract import (
    About,
    Head,
    Inputs,
    Need,
    Prediction,
    Supervision,
    TrainingData,
)
from benchmark.methods._heads.common import Bottlenecks, CommonHead, has_paper_head
from benchmark.methods._state import State, pack, unpack
from benchmark.metrics import least_confidence

Corrector = Callable[[Array], Array]
"""From (images, concepts) corrections to (images, classes) task probabilities."""
SAME_PROBABILITY = 1e-3
"""Task probabilities that differ by less are one answer, up to rounding."""
CORRECTION_SCORES = "true scores"
"""Their name among a saved state's arrays."""
_COMMON_HEAD = "common head"
_SCALE_ROWS = 1_000
_HEAD_ROWS = 6_000
_Config = TypeVar("_Config", covariant=True)


@dataclass(frozen=True)
class _NoSettings:
    """The `Config` of a method that declares none."""


class _Configured(Protocol[_Config]):
    @property
    def Config(self) -> type[_Config]: ...


class Method(ABC):
    """A concept bottleneck model. A new instance is fitted for every budget step.

    Only `fit` and `predict` are required.

    Args:
        config: An instance of `Config`. By default, `Config()`.
    """

    name: ClassVar[str]
    about: ClassVar[About] = About()
    supervision: ClassVar[Supervision] = Supervision.BUDGET
    needs: ClassVar[AbstractSet[Need]] = frozenset({Need.IMAGE_EMBEDDINGS})
    files: ClassVar[Sequence[str | Path] | None] = None
    """The files and folders that a plugin reads, from its own folder. If None, no fit is reused."""
    acquisition: ClassVar[str] = "random"
    bypasses_concepts: ClassVar[bool] = False
    """True if the label also reads the image directly. Every table marks it."""
    predicts_concepts: ClassVar[bool] = True
    """False for a model without a bottleneck, whose concept metrics are then null."""
    needs_validation: ClassVar[bool] = True
    """False if `data.val` may be empty. The `fit` command then trains on every labelled image."""
    uses_gpu: ClassVar[bool | Mapping[str, Any] | None] = None
    """Whether a run gives its cells a GPU as `data.device`, or the settings under which it does.

    By default it does if `needs` has pixels, a CNN or an image-text model.
    """

    Config: ClassVar[Any] = _NoSettings
    """Its settings: a nested frozen dataclass in which every field has a default."""
    head: Head | None = None
    """If the task probabilities are `head.probabilities(concept_scores)`, set it in `fit`."""
    correction_scores: TrueScores | None = None
    """The scores of a true 0 and 1. If `fit` sets them, a correction just hands them to `head`."""
    common_head: CommonHead | None = None
    """What labels a corrected image otherwise. `learn_corrections` sets it."""

    def __init__(self, config: object = None) -> None:
        vars(self)["config"] = self.Config() if config is None else config

    if TYPE_CHECKING:

        @property
        def config(self: _Configured[_Config]) -> _Config:
            """The settings, which editors know as an instance of the subclass's `Config`."""

    @abstractmethod
    def fit(self, data: TrainingData) -> None:
        """Learn from `data`: training images, their task labels and the annotations so far."""

    @abstractmethod
    def predict(self, inputs: Inputs) -> Prediction:
        """A row for each image of `inputs`, which must not depend on the other images."""

    def intervene(self, inputs: Inputs, known: Array) -> Array:
        """(images, classes) task probabilities, given that `known` is true.

        By default the common head gives them, for any method that has a linear `head`.

        Args:
            inputs: The images.
            known: (images, concepts) value indices, −1 where the concept is not corrected. With
                nothing known, the result is `predict`'s.
        """
        return self.corrector(inputs)(known)

    def corrector(self, inputs: Inputs) -> Corrector:
        """`intervene` for these `inputs`. Define it instead, to look at each image only once."""
        if self.head is None:
            raise NotImplementedError("the method defines neither `intervene` nor `head`")
        prediction = inputs._predicted_by(self).as_arrays()
        if (linear := linear_head(self, inputs, prediction)) is None:
            raise NotImplementedError(
                "the method's `head` does not give its task probabilities; define `intervene`"
            )
        head, true = linear
        if (common := self.common_head) is not None:
            return partial(common.probabilities, head, _bottlenecks(prediction, common.schema))
        return lambda known: head.probabilities(true.correct(prediction.concept_scores, known))

    def correction_order(self, inputs: Inputs) -> Callable[[Array], Array]:
        """For the policy `own`: from `known` to (images of `inputs`, concepts) priorities."""
        raise NotImplementedError("the method has no order of its own")

    def score_std(self, inputs: Inputs) -> Array:
        """(images of `inputs`, activations) posterior standard deviations of the logits."""
        raise NotImplementedError("the method has no posterior")

    def learn_corrections(self, data: TrainingData) -> None:
        """After `fit` to `data`, prepare the default `intervene`. It spends no label."""
        if self.head is None or self.correction_scores is not None:
            return
        self.learn_correction_scores(data)
        if has_paper_head(self.config) or type(self).intervene is not Method.intervene:
            return
        sample = _sample_for_head(data)
        train = _bottlenecks(sample.train._predicted_by(self), data.schema)
        val = _bottlenecks(self.predict(sample.val), data.schema) if len(data.val) else train[:0]
        self.common_head = CommonHead.fit(self.head, train, val, sample)

    def learn_correction_scores(self, data: TrainingData) -> None:
        """Set `correction_scores` to those at which the true value has probability 0.99 or more.

        They are read off the predictions for training images of `data`, without any label.
        """
        _, images = data.train._sample(_SCALE_ROWS, np.random.RandomState(0))
        sample = images._predicted_by(self).as_arrays()
        probabilities = sample.concept_probabilities
        if probabilities is None:
            probabilities = sample.decisions(data.schema)
        likeliest = data.schema.activations(data.schema.most_probable(probabilities))
        certain = self._certain_scores(data.schema, sample.concept_scores, probabilities)
        self.correction_scores = certain.no_weaker_than(sample.concept_scores, likeliest)

    def uncertainty(self, inputs: Inputs, schema: Schema) -> Array:
        """(images of `inputs`, concepts of `schema`), higher where a label is wanted more.

        By default, one minus the probability of the most probable value.
        """
        probabilities = self.predict(inputs).as_arrays().concept_probabilities
        if probabilities is None:
            raise NotImplementedError("active acquisition needs probabilities or `uncertainty`")
        return least_confidence(probabilities, schema.owners)

    def posterior_samples(self, inputs: Inputs, draws: int, seed: int) -> Array:
        """(`draws`, images of `inputs`, activations) probabilities. `seed` fixes the draws."""
        raise NotImplementedError("the method has no posterior; define `posterior_samples`")

    def heat_maps(self, inputs: Inputs) -> Array | None:
        """(images of `inputs`, concepts, rows, columns): what speaks for each concept, and where.

        A method that pools its patch tokens gets maps without defining this.
        """
        return None

    def get_state(self) -> State:
        """All that `predict` and `intervene` need, as arrays and JSON.

        By default the instance's attributes, if they are arrays, tensors, torch modules, a `Head`,
        a `Schema`, JSON values or containers of these.
        """
        kept_apart = ("config", "correction_scores", "common_head")
        return pack({k: v for k, v in vars(self).items() if k not in kept_apart}, type(self))

    def set_state(self, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
        """Become, on the CPU, the method that gave `state`, fitted to `schema` and `classes`."""
        vars(self).update(unpack(state, type(self)))

    def fits_every_step(self) -> bool:
        """False to be fitted at the last budget only, which random acquisition allows."""
        return True

    def details(self) -> dict[str, Any]:
        """JSON values that `fit` chose, to be kept in the record."""
        return {}

    def _head_decides(self, inputs: Inputs, prediction: Prediction) -> bool:
        """Whether `head` is what labels these images, and no stand-in."""
        assert self.head is not None
        by_head = self.head.probabilities(prediction.concept_scores)
        return np.allclose(by_head, prediction.task_probabilities, atol=SAME_PROBABILITY)

    def _certain_scores(self, schema: Schema, scores: Array, probabilities: Array) -> TrueScores:
        return TrueScores.infer(schema, scores, probabilities)


def _bottlenecks(prediction: Prediction, schema: Schema) -> Bottlenecks:
    arrays = prediction.as_arrays()
    given = arrays.concept_probabilities
    return Bottlenecks(arrays.concept_scores, arrays.decisions(schema) if given is None else given)


def _sample_for_head(data: TrainingData) -> TrainingData:
    """Large splits cut to a seeded sample, in which annotated images come first."""
    random = np.random.RandomState(data.seed)
    if len(data.train) > _HEAD_ROWS:
        order = random.permutation(len(data.train))
        is_unannotated = (data.annotations[order] < 0).all(axis=1)
        rows = np.sort(order[np.argsort(is_unannotated, kind="stable")][:_HEAD_ROWS])
        train = data.train.select(rows)
        data = replace(
            data, train=train, labels=data.labels[rows], annotations=data.annotations[rows]
        )
    if len(data.val) > _HEAD_ROWS:
        rows, val = data.val._sample(_HEAD_ROWS, random)
        data = replace(data, val=val, val_labels=data.val_labels[rows])
    return data


def about(method: type[Method]) -> About:
    """Its own declaration, since a method that builds on a control is no control."""
    return method.about if "about" in vars(method) else About()


def uses_gpu(method: type[Method], settings: Mapping[str, Any]) -> bool:
    declared = method.uses_gpu
    if declared is None:
        return not {Need.PIXELS, Need.CNN, Need.IMAGE_TEXT_MODEL}.isdisjoint(method.needs)
    if isinstance(declared, Mapping):
        return all(settings.get(key) == value for key, value in declared.items())
    return bool(declared)


def correction_scores(method: Method) -> TrueScores:
    if method.correction_scores is None:
        raise InputError(
            f"{type(method).__name__} was fitted by hand, and so cannot be corrected yet; end its "
            "`fit` with: self.learn_corrections(data)"
        )
    return method.correction_scores


def linear_head(
    method: Method, inputs: Inputs, prediction: Prediction
) -> tuple[Head, TrueScores] | None:
    """The head that labels `inputs`, and what a correction writes for it. None for a stand-in."""
    if method.head is None or not method._head_decides(inputs, prediction):
        return None
    return method.head, correction_scores(method)


def saved_state(method: Method) -> State:
    """`get_state`, with what `learn_corrections` has added."""
    state = method.get_state()
    true = method.correction_scores
    scores = {} if true is None else {CORRECTION_SCORES: np.stack([true.absent, true.present])}
    head = State() if method.common_head is None else pack({_COMMON_HEAD: method.common_head})
    return State(state.arrays | scores | head.arrays, state.values | head.values)


def restore_state(method: Method, state: State, schema: Schema, classes: tuple[str, ...]) -> None:
    """The inverse of `saved_state`, into a new instance."""
    arrays = {k: v for k, v in state.arrays.items() if not k.startswith(_COMMON_HEAD)}
    values = dict(state.values)
    if CORRECTION_SCORES in arrays:
        method.correction_scores = TrueScores(schema, *arrays.pop(CORRECTION_SCORES))
    if _COMMON_HEAD in values:
        packed = State(state.arrays, {_COMMON_HEAD: values.pop(_COMMON_HEAD)})
        method.common_head = unpack(packed)[_COMMON_HEAD]
    method.set_state(State(arrays, values), schema, classes)
