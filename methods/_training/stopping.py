"""Early stopping, on rows that are held out of a method's own labels."""

import copy
import math

import numpy as np
import torch

from benchmark._common import Array


class EarlyStopping:
    """Keeps the module's state from its lowest held-out loss."""

    def __init__(self, module: torch.nn.Module, patience: int) -> None:
        self._module, self._patience = module, patience
        self._state = copy.deepcopy(module.state_dict())
        self._lowest, self.checks, self.best_check = math.inf, 0, 0

    def should_stop(self, loss: float) -> bool:
        self.checks += 1
        if loss < self._lowest:
            self._lowest, self.best_check = loss, self.checks
            self._state = copy.deepcopy(self._module.state_dict())
        return self.checks - self.best_check >= self._patience

    def restore(self) -> None:
        self._module.load_state_dict(self._state)
        self._module.eval()


def hold_out(count: int, share: float, seed: int) -> tuple[Array, Array]:
    """Positions to train on and to stop by. A single row has to serve as both."""
    order = np.random.default_rng(seed).permutation(count)
    held = max(1, round(share * count))
    return order[held if count > 1 else 0 :], order[:held]
