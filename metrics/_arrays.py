"""The array type. This folder is also a package by itself, and imports nothing from outside."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
