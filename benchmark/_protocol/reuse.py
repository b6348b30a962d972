"""Work on a split's images that no concept label enters, done once for all rounds."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

import joblib

from benchmark.methods import Inputs, TrainingData

_Value = TypeVar("_Value")


@dataclass(frozen=True, eq=False, kw_only=True)
class _LastingInputs(Inputs):
    # Not an argument, so that a copy with other arrays, as `replace` makes, keeps nothing.
    kept: dict[str, tuple[str, Any]] | None = field(default=None, init=False)

    def once(self, what: str, basis: object, compute: Callable[[], _Value]) -> _Value:
        if self.kept is None:
            return compute()
        key = joblib.hash(basis, "sha1")
        if what not in self.kept or self.kept[what][0] != key:
            self.kept[what] = key, compute()
        value: _Value = self.kept[what][1]
        return value


def lasting(inputs: Inputs) -> Inputs:
    """The same images, on which `once` keeps its values. The caller must never change them."""
    forms = {each.name: getattr(inputs, each.name) for each in fields(Inputs)}
    if inputs.zoom is not None:
        forms["zoom"] = lasting(inputs.zoom)
    copy = _LastingInputs(**forms)
    object.__setattr__(copy, "kept", {})
    return copy


def lasting_data(data: TrainingData) -> TrainingData:
    return replace(data, train=lasting(data.train), val=lasting(data.val))
