"""Work on a split's images that is done once: for all rounds, or for all tests of one method."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

import joblib

from benchmark.methods import Inputs, Method, Prediction, TrainingData

_Value = TypeVar("_Value")


@dataclass(frozen=True, eq=False, kw_only=True)
class _LastingInputs(Inputs):
    # Not an argument, so that a copy with other arrays, as `replace` makes, keeps nothing.
    kept: dict[str, tuple[str, Any]] | None = field(default=None, init=False)
    predictions: dict[int, Prediction | None] = field(default_factory=dict, init=False)
    """By the `id` of the method that is being tested."""

    def once(self, what: str, basis: object, compute: Callable[[], _Value]) -> _Value:
        if self.kept is None:
            return compute()
        key = joblib.hash(basis, "sha1")
        if what not in self.kept or self.kept[what][0] != key:
            self.kept[what] = key, compute()
        value: _Value = self.kept[what][1]
        return value

    def _predicted_by(self, method: Method) -> Prediction:
        prediction = self.predictions.get(id(method)) or method.predict(self)
        if id(method) in self.predictions:
            self.predictions[id(method)] = prediction
        return prediction


def lasting(inputs: Inputs) -> Inputs:
    """The same images, on which `once` keeps its values. The caller must never change them."""
    if isinstance(inputs, _LastingInputs) and inputs.kept is not None:
        return inputs
    forms = {each.name: getattr(inputs, each.name) for each in fields(Inputs)}
    if inputs.zoom is not None:
        forms["zoom"] = lasting(inputs.zoom)
    copy = _LastingInputs(**forms)
    object.__setattr__(copy, "kept", {})
    return copy


def lasting_data(data: TrainingData) -> TrainingData:
    return replace(data, train=lasting(data.train), val=lasting(data.val))


@contextmanager
def predicting_once(method: Method, *splits: Inputs) -> Iterator[None]:
    """Meanwhile the fitted `method` predicts each of these splits once at most."""
    kept = [each.predictions for each in splits if isinstance(each, _LastingInputs)]
    for predictions in kept:
        predictions[id(method)] = None
    try:
        yield
    finally:
        for predictions in kept:
            predictions.clear()
