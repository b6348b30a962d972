"""A fitted method as arrays and JSON, so that saving and loading it runs no stored code."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Concept, Schema

_Class = TypeVar("_Class", bound=type)
_STORABLE: dict[str, type] = {each.__name__: each for each in (Concept, Schema)}


@dataclass(frozen=True, eq=False)
class State:
    """All that a fitted method needs to predict again."""

    arrays: dict[str, Array] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    """Anything that JSON can hold."""


def storable(cls: _Class) -> _Class:
    """Let a dataclass of plain fields be an attribute of a method with the default state."""
    _STORABLE[cls.__name__] = cls
    return cls


def pack(attributes: Mapping[str, Any]) -> State:
    arrays: dict[str, Array] = {}

    def encode(value: Any, place: str) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            arrays[place] = value
            return {"array": place}
        if isinstance(value, np.bool_ | np.integer | np.floating):
            return value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) in (list, tuple):
            items = [encode(item, f"{place}.{n}") for n, item in enumerate(value)]
            return {type(value).__name__: items}
        if type(value) is dict:
            return {"dict": encode(list(value.items()), place)}
        if is_dataclass(value) and _STORABLE.get(type(value).__name__) is type(value):
            parts = {each.name: getattr(value, each.name) for each in fields(value)}
            return {type(value).__name__: encode(parts, place)}
        raise NotImplementedError(
            f"self.{place.partition('.')[0]} holds a {type(value).__name__}, which is neither "
            "an array nor JSON; define `get_state` and `set_state`"
        )

    return State(arrays, {name: encode(value, name) for name, value in attributes.items()})


def unpack(state: State) -> dict[str, Any]:
    def decode(stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        ((kind, content),) = stored.items()
        if kind == "array":
            return state.arrays[content]
        if kind in ("list", "tuple"):
            items = [decode(item) for item in content]
            return items if kind == "list" else tuple(items)
        return dict(decode(content)) if kind == "dict" else _STORABLE[kind](**decode(content))

    return {name: decode(stored) for name, stored in state.values.items()}
