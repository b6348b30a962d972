"""The public name of the error for bad input."""

from benchmark._common import InputError

__all__ = ["InputError"]
