"""A fitted method as arrays and JSON, so that saving and loading it runs no stored code."""

import sys
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Concept, Schema

_Class = TypeVar("_Class", bound=type)
_STORABLE: dict[str, type] = {each.__name__: each for each in (Concept, Schema)}
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set}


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


class _Packer:
    def __init__(self, owner: type | None) -> None:
        self._owner = owner
        self._places: dict[int, str] = {}
        """Of modules and tensors, by identity, so that tied weights stay tied."""
        self.arrays: dict[str, Array] = {}

    def encode(self, value: Any, place: str) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            self.arrays[place] = value
            return {"array": place}
        if isinstance(value, np.bool_ | np.integer | np.floating):
            return value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) in _SEQUENCES.values():
            items = [self.encode(item, f"{place}.{n}") for n, item in enumerate(value)]
            return {type(value).__name__: items}
        if type(value) in (dict, OrderedDict):
            return {"dict": self.encode(list(value.items()), place)}
        if is_dataclass(value) and _STORABLE.get(type(value).__name__) is type(value):
            parts = {each.name: getattr(value, each.name) for each in fields(value)}
            return {type(value).__name__: self.encode(parts, place)}
        if "torch" in sys.modules and (stored := self._of_torch(value, place)):
            return stored
        raise NotImplementedError(
            f"self.{place.partition('.')[0]} holds a {type(value).__name__}, which is neither "
            "an array, JSON nor a module of known layers; define `get_state` and `set_state`"
        )

    def _of_torch(self, value: Any, place: str) -> dict[str, Any] | None:
        import torch

        from benchmark.methods._modules import as_stored, attributes_of, reference_to

        can_be_tied = isinstance(value, torch.Tensor | torch.nn.Module)
        if can_be_tied and (first := self._places.setdefault(id(value), place)) != place:
            return {"same as": first}
        if isinstance(value, torch.Tensor):
            self.arrays[place] = as_stored(value).numpy()
            return {"parameter" if isinstance(value, torch.nn.Parameter) else "tensor": place}
        if isinstance(value, torch.device):
            return {"device": "cpu"}
        if reference := reference_to(value, self._owner):
            return {"reference": reference}
        if not (kind := reference_to(type(value), self._owner)):
            return None
        if isinstance(value, torch.nn.Module):
            return {"module": [place, kind, self.encode(attributes_of(value), place)]}
        return {"member": [kind, value.name]}


class _Unpacker:
    def __init__(self, arrays: dict[str, Array], owner: type | None) -> None:
        self._arrays = arrays
        self._owner = owner
        self._made: dict[str, Any] = {}

    def decode(self, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        ((kind, content),) = stored.items()
        if kind == "array":
            return self._arrays[content]
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(self.decode, content))
        if kind == "dict":
            return dict(self.decode(content))
        if kind in _STORABLE:
            return _STORABLE[kind](**self.decode(content))
        return self._of_torch(kind, content)

    def _of_torch(self, kind: str, content: Any) -> Any:
        import torch

        from benchmark.methods._modules import module_from, referred_to

        find = partial(referred_to, owner=self._owner)
        match kind:
            case "tensor" | "parameter":
                values = torch.tensor(self._arrays[content])
                made = torch.nn.Parameter(values, False) if kind == "parameter" else values
                return self._made.setdefault(content, made)
            case "module":
                place, reference, attributes = content
                module = module_from(find(*reference), self.decode(attributes))
                return self._made.setdefault(place, module)
            case "same as":
                return self._made[content]
            case "device":
                return torch.device("cpu")
            case "reference":
                return find(*content)
            case "member":
                return find(*content[0])[content[1]]
        raise ValueError(f"its state holds a {kind}, which this release does not know")


def pack(attributes: Mapping[str, Any], owner: type | None = None) -> State:
    """`owner` is the method's class, beside which its own kinds of module are found."""
    packer = _Packer(owner)
    values = {name: packer.encode(value, name) for name, value in attributes.items()}
    return State(packer.arrays, values)


def unpack(state: State, owner: type | None = None) -> dict[str, Any]:
    unpacker = _Unpacker(state.arrays, owner)
    return {name: unpacker.decode(stored) for name, stored in state.values.items()}
