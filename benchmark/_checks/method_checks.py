"""A method's contract and each of its optional abilities, tried on small planted data."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from benchmark._checks.planted import SCHEMA, planted
from benchmark._common import Array
from benchmark._protocol import (
    ContractError,
    checked_corrector,
    checked_prediction,
    checked_priorities,
    fit_seeded,
    heat_maps_of,
)
from benchmark.datasets import UNKNOWN
from benchmark.methods import (
    SAME_PROBABILITY,
    Inputs,
    Method,
    Prediction,
    State,
    Supervision,
    restore_state,
    saved_state,
)

_ANNOTATED = {Supervision.NONE: 0, Supervision.BUDGET: 40, Supervision.FULL: None}
_EXACT = 1e-6
_ROUNDED = 1e-3
# Rounding can move a score across a threshold.
_SHARE_OF_DECISIONS_ROUNDED = 0.02
_SOME_ROWS = (np.array([7]), np.arange(30)[::-2])
_DRAWS = 4


class NotOfferedError(Exception):
    """The method lacks an optional ability, which is no failure."""


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[], None]
    remedy: str


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ContractError(otherwise)


def _close(first: Array, second: Array, tolerance: float) -> bool:
    return first.shape == second.shape and np.allclose(first, second, tolerance, tolerance)


def _require_same(
    first: Prediction, second: Prediction, tolerance: float, rows: Array | slice = slice(None)
) -> None:
    for name, values in vars(first).items():
        other = getattr(second, name)
        if values is None or other is None:
            require(values is other, f"{name} is given only sometimes")
        elif name == "concept_decisions":
            allowed = _SHARE_OF_DECISIONS_ROUNDED if tolerance > _EXACT else 0
            require((values[rows] != other).mean() <= allowed, f"{name} differs")
        else:
            require(_close(values[rows], other, tolerance), f"{name} differs")


@contextmanager
def _optional(ability: str) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise NotOfferedError(str(error) or f"`{ability}` is not implemented") from error


def _arrays_of(inputs: Inputs) -> list[Array]:
    return [values for values in vars(inputs).values() if isinstance(values, np.ndarray)]


def _with_hard_cases(test: Inputs) -> Inputs:
    """Half of the images become blends of two. On clear cases, different heads agree."""
    embeddings = test.embeddings.copy()
    embeddings[1::2] = (embeddings[1::2] + embeddings[::2]) / 2
    return replace(test, embeddings=embeddings)


class MethodChecks:
    def __init__(self, method: type[Method]) -> None:
        self._method = method
        self._planted = planted(frozenset(method.needs))
        self._test = _with_hard_cases(self._planted.test)
        self._classes = self._planted.data.classes
        self._annotations = self._planted.truth.copy()
        if (annotated := _ANNOTATED[Supervision(method.supervision)]) is not None:
            self._annotations[annotated:] = UNKNOWN

    def _fit(self, annotations: Array, **changes: Any) -> Method:
        data = replace(self._planted.data, annotations=annotations.copy(), **changes)
        if self._method.supervision == Supervision.FULL:
            data = replace(data, ask_about_validation=self._planted.val_truth.copy)
        return fit_seeded(self._method(), data)

    def _inputs(self, rows: Array | None = None) -> Inputs:
        return self._test.select(np.arange(len(self._test)) if rows is None else rows)

    def _predict(self, method: Method, rows: Array | None = None) -> Prediction:
        inputs = self._inputs(rows)
        return checked_prediction(method.predict(inputs), len(inputs), SCHEMA, len(self._classes))

    def _intervene(self, method: Method, known: Array, rows: Array | None = None) -> Array:
        return checked_corrector(method, self._inputs(rows), len(self._classes))(known)

    @cached_property
    def _fitted(self) -> Method:
        return self._fit(self._annotations)

    @cached_property
    def _prediction(self) -> Prediction:
        return self._predict(self._fitted)

    @cached_property
    def _some_known(self) -> Array:
        truth = self._planted.test_concepts
        return np.where(np.random.RandomState(2).rand(*truth.shape) < 0.5, truth, UNKNOWN)

    def shapes(self) -> None:
        _, head = self._prediction, self._fitted.head
        shape = SCHEMA.width, len(self._classes)
        if head is not None:
            require(head.weight.shape == shape, f"head.weight is {head.weight.shape}, not {shape}")

    def repeatable(self) -> None:
        _require_same(self._prediction, self._predict(self._fit(self._annotations)), _EXACT)

    def unseen_values(self) -> None:
        annotations = self._annotations.copy()
        annotations[annotations[:, 0] == 1, 0] = 0
        annotations[annotations[:, 1] == 2, 1] = 0
        self._predict(self._fit(annotations, labels=np.minimum(self._planted.data.labels, 1)))

    def partly_annotated(self) -> None:
        annotations = self._annotations.copy()
        annotations[np.random.RandomState(1).rand(*annotations.shape) < 0.4] = UNKNOWN
        annotations[:, 2] = UNKNOWN
        self._predict(self._fit(annotations))

    def independent_rows(self) -> None:
        for rows in _SOME_ROWS:
            _require_same(self._prediction, self._predict(self._fitted, rows), _ROUNDED, rows)

    def inputs_unchanged(self) -> None:
        inputs = self._inputs()
        data = self._planted.data
        self._fitted.predict(inputs)
        untouched = planted(frozenset(self._method.needs))
        pairs = {
            "`fit` has changed data.train": (data.train, untouched.data.train),
            "`fit` has changed data.val": (data.val, untouched.data.val),
            "`predict` has changed its inputs": (inputs, _with_hard_cases(untouched.test)),
        }
        for fault, (now, before) in pairs.items():
            require(all(map(np.array_equal, _arrays_of(now), _arrays_of(before))), fault)

    def decisions(self) -> None:
        if not self._method.predicts_concepts:
            raise NotOfferedError("the method predicts no concepts")
        decisions = self._prediction.decisions(SCHEMA)
        for concept, columns in zip(SCHEMA.concepts, SCHEMA.slices, strict=True):
            chosen = decisions[:, columns].sum(axis=1)
            if not concept.is_binary and (chosen != 1).any():
                count = chosen[chosen != 1][0]
                raise ContractError(f"an image has {count:g} values of the category {concept.name}")

    def concept_vectors(self) -> None:
        vectors, scores = self._prediction.concept_vectors, self._prediction.concept_scores
        if vectors is None:
            raise NotOfferedError("the bottleneck is the concept scores")
        require(vectors.ndim == 3 and vectors.shape[2], f"they have shape {vectors.shape}")
        require(
            np.ptp(vectors, axis=0).any() or not np.ptp(scores, axis=0).any(), "they never vary"
        )

    def head_decides(self) -> None:
        head, prediction = self._fitted.head, self._prediction
        if head is None:
            raise NotOfferedError("the method sets no `head`")
        by_head = head.probabilities(prediction.concept_scores)
        if np.allclose(by_head, prediction.task_probabilities, atol=SAME_PROBABILITY):
            return
        if (self._method.intervene, self._method.corrector) != (Method.intervene, Method.corrector):
            raise NotOfferedError("`head` is not all that labels an image, and `intervene` is used")
        raise ContractError("`head` is a stand-in: it does not give the task probabilities")

    def _uncorrected(self, method: Method) -> Array:
        with _optional("intervene"):
            return self._intervene(method, np.full_like(self._some_known, UNKNOWN))

    def correcting_nothing(self) -> None:
        plain = self._prediction.task_probabilities
        uncorrected = self._uncorrected(self._fitted)
        require(_close(plain, uncorrected, SAME_PROBABILITY), "`intervene` and `predict` differ")

    def corrections(self) -> None:
        method, known = self._fitted, self._some_known
        self._uncorrected(method)
        whole = self._intervene(method, known)
        for rows in _SOME_ROWS:
            part = self._intervene(method, known[rows], rows)
            require(_close(whole[rows], part, _ROUNDED), "an image's result depends on others")
        # The planted label is the colour, so two colours cannot give a method the same answer.
        red = np.zeros_like(known)
        blue = np.tile([1, 2, 1], (len(known), 1))
        heeded = not _close(self._intervene(method, red), self._intervene(method, blue), _ROUNDED)
        varies = np.ptp(self._prediction.task_probabilities, axis=0).max() > _ROUNDED
        require(heeded or not varies, "`intervene` ignores `known`")
        try:
            _require_same(self._prediction, self._predict(method), _ROUNDED)
        except ContractError as error:
            raise ContractError(f"after a correction, {error}") from error

    def correction_order(self) -> None:
        with _optional("correction_order"):
            order = self._fitted.correction_order(self._inputs())
        checked_priorities(order(self._some_known.copy()), self._some_known.shape)

    def state(self) -> None:
        with _optional("get_state"):
            state = saved_state(self._fitted)
        for name, values in state.arrays.items():
            numeric = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
            require(numeric, f"the state's {name!r} is no NumPy array of numbers")
        arrays = {name: values.copy() for name, values in state.arrays.items()}
        restored = self._method()
        stored = State(arrays, json.loads(json.dumps(state.values)))
        restore_state(restored, stored, SCHEMA, self._classes)
        _require_same(self._prediction, self._predict(restored), _ROUNDED)
        try:
            self._uncorrected(self._fitted)
        except NotOfferedError:
            return
        before, after = (self._intervene(m, self._some_known) for m in (self._fitted, restored))
        require(_close(before, after, _ROUNDED), "its corrections differ")

    def uncertainty(self) -> None:
        with _optional("uncertainty"):
            values = np.asarray(self._fitted.uncertainty(self._inputs(), SCHEMA))
        shape = len(self._test), len(SCHEMA)
        require(values.shape == shape, f"it has shape {values.shape}, not {shape}")
        require(not np.isnan(values).any(), "it holds NaN")

    def posterior_samples(self) -> None:
        with _optional("posterior_samples"):
            first, second = (
                np.asarray(self._fitted.posterior_samples(self._inputs(), _DRAWS, 0))
                for _ in range(2)
            )
        shape = _DRAWS, len(self._test), SCHEMA.width
        require(first.shape == shape, f"they have shape {first.shape}, not {shape}")
        require(((first >= 0) & (first <= 1)).all(), "they are no probabilities")
        require(_close(first, second, _EXACT), "one seed gives different draws")

    def heat_maps(self) -> None:
        if heat_maps_of(self._fitted, self._inputs(), SCHEMA) is None:
            raise NotOfferedError("the method has none")

    def all(self) -> list[Check]:
        return [
            Check(
                "shapes and finite probabilities",
                self.shapes,
                "compare with Prediction in docs/plugins.md",
            ),
            Check(
                "same seed, same result",
                self.repeatable,
                "seed every generator from data.seed, and keep no state between fits",
            ),
            Check(
                "unseen categories and classes",
                self.unseen_values,
                "take widths from data.schema and data.classes; a value may have no example",
            ),
            Check(
                "partly annotated rows",
                self.partly_annotated,
                "leave out annotations of -1 concept by concept; a concept may have none",
            ),
            Check(
                "no dependence on other test rows",
                self.independent_rows,
                "use statistics from fit, eval mode, and the same random draws for every row",
            ),
            Check(
                "inputs left unchanged",
                self.inputs_unchanged,
                "copy an array before changing it; later rounds read the same one",
            ),
            Check(
                "one value of each category",
                self.decisions,
                "decide a categorical concept by its best value, not by a threshold on each",
            ),
            Check(
                "concept vectors",
                self.concept_vectors,
                "give the (images, activations, dimensions) that the head reads",
            ),
            Check(
                "the linear head decides",
                self.head_decides,
                "leave `head` as None, and define `intervene`",
            ),
            Check(
                "correcting nothing changes nothing",
                self.correcting_nothing,
                "have `predict` and `intervene` share one path, in eval mode",
            ),
            Check(
                "corrections reach the label, image by image",
                self.corrections,
                "set the values that are not -1 in a copy of each image's bottleneck",
            ),
            Check(
                "saved and restored",
                self.state,
                "have `get_state` give all that `predict` and `intervene` read, as arrays and JSON",
            ),
            Check(
                "its own order of corrections",
                self.correction_order,
                "give a function of `known`, with a number for each image and concept",
            ),
            Check("uncertainty", self.uncertainty, "give a number for each image and concept"),
            Check(
                "posterior samples",
                self.posterior_samples,
                "give (draws, images, activations) probabilities, drawn from `seed`",
            ),
            Check("heat maps", self.heat_maps, "give (images, concepts, rows, columns) weights"),
        ]
