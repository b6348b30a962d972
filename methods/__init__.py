"""The method contract, and the shared parts that a plugin may build on."""

import importlib
from typing import TYPE_CHECKING, Any

from benchmark.methods._acquisition import Acquisition, Round
from benchmark.methods._contract import (
    Head,
    Inputs,
    Method,
    Need,
    Prediction,
    Supervision,
    TrainingData,
)

if TYPE_CHECKING:
    from benchmark.methods._heads import fit_head
    from benchmark.methods._models.encoders import Encoder

__all__ = [
    "Acquisition",
    "Encoder",
    "Head",
    "Inputs",
    "Method",
    "Need",
    "Prediction",
    "Round",
    "Supervision",
    "TrainingData",
    "fit_head",
]

# These need torch, which listing methods or asking for help should not wait for.
_HOME = {"Encoder": "_models.encoders", "fit_head": "_heads"}


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOME[name]}"), name)
