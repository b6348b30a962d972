"""A torch module as plain attributes, so that a method which holds one is saved without pickle.

Loading makes instances only of the layers of torch, timm and torchvision, and of the plugin's own
classes. It calls none of their constructors, and nothing else that a model's file names.
"""

import importlib
import re
from collections.abc import Iterator
from enum import Enum
from functools import reduce
from types import ModuleType
from typing import Any

import torch
from torch import nn

_LIBRARIES = re.compile(
    r"torch\.nn\.(modules|functional)|timm\.(layers|models)|torchvision\.(models|ops|transforms)"
)
_FUNCTIONAL = "torch.nn.functional"
_OF_ANY_MODULE = frozenset(vars(nn.Module())) - {"training", "_parameters", "_buffers", "_modules"}


def _is_storable_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module | Enum)


def _own_classes(owner: type | None) -> Iterator[type]:
    """Those in the file of a method or of its bases, in a helper of theirs, or in the class."""
    for base in owner.__mro__ if owner else ():
        functions = (each for each in vars(base).values() if hasattr(each, "__globals__"))
        for scope in (vars(base), *(function.__globals__ for function in functions)):
            for value in list(scope.values()):
                members = vars(value).values() if isinstance(value, ModuleType) else [value]
                yield from filter(_is_storable_class, list(members))


def _functional_name(function: object) -> str | None:
    name = getattr(function, "__name__", "")
    home = getattr(function, "__module__", None) or ""
    is_there = getattr(nn.functional, name, None) is function and not name.startswith("_")
    return name if is_there and home in (_FUNCTIONAL, "torch._C._nn") else None


def reference_to(value: Any, owner: type | None) -> list[str] | None:
    """The module and name of a class or an activation function, or None if it cannot be found."""
    if name := _functional_name(value):
        return [_FUNCTIONAL, name]
    if not _is_storable_class(value):
        return None
    reference = [value.__module__ if _LIBRARIES.match(value.__module__) else "", value.__qualname__]
    try:
        return reference if referred_to(*reference, owner=owner) is value else None
    except (ValueError, AttributeError):
        return None


def referred_to(module: str, name: str, *, owner: type | None) -> Any:
    found: Any
    if not module:
        own = (each for each in _own_classes(owner) if each.__qualname__ == name)
        found = next((each for each in own if each.__module__.partition(".")[0] != "torch"), None)
    elif _LIBRARIES.match(module):
        found = reduce(getattr, name.split("."), importlib.import_module(module))
        found = found if _LIBRARIES.match(found.__module__) or _functional_name(found) else None
    else:
        found = None
    if not (_is_storable_class(found) or _functional_name(found)):
        raise ValueError(f"{name} is no layer of torch, timm, torchvision or the plugin")
    return found


def attributes_of(module: nn.Module) -> dict[str, Any]:
    """Without the empty tables of hooks that every module has."""
    return {k: v for k, v in vars(module).items() if k not in _OF_ANY_MODULE or v}


def module_from(kind: type[nn.Module], attributes: dict[str, Any]) -> nn.Module:
    module = kind.__new__(kind)
    nn.Module.__init__(module)
    # As for a pickle, this fills in what a later release of torch has added to the layer.
    module.__setstate__(attributes)
    return module


def as_stored(tensor: torch.Tensor) -> torch.Tensor:
    """NumPy has no bfloat16, and a CPU is slow in half precision."""
    is_half = tensor.dtype in (torch.bfloat16, torch.float16)
    return (tensor.float() if is_half else tensor).detach().cpu().clone()
