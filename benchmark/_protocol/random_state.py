"""Fits seed the global generators, which a caller in the same process must not notice."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def own_random_state() -> Iterator[None]:
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    # Asking an idle GPU for its state would open a context on it.
    in_use = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(in_use):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
