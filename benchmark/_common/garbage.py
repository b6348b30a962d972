"""Python's garbage collector, where it would walk many objects and find nothing to free."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 200_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """For work that keeps what it makes. The collector would take a fifth of a large report."""
    usual = gc.get_threshold()
    gc.set_threshold(_NEW_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
