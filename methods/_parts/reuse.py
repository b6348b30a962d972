"""Work that no concept label enters, done once for all rounds of a cell."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from benchmark.methods._contract import Inputs

_Value = TypeVar("_Value")
_KEPT: WeakKeyDictionary[Inputs, dict[str, tuple[object, Any]]] = WeakKeyDictionary()


def once_for(inputs: Inputs, what: str, basis: object, compute: Callable[[], _Value]) -> _Value:
    """`compute()`, kept for as long as `inputs` lives and `basis` stays equal.

    `basis` is whatever else the value depends on, so a round gives the same figures whether or not
    the earlier ones ran in this process. Neither may refer to `inputs`, which would never be freed.
    """
    kept = _KEPT.setdefault(inputs, {})
    if what not in kept or kept[what][0] != basis:
        kept[what] = basis, compute()
    value: _Value = kept[what][1]
    return value
