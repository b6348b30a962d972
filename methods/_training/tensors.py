"""Between NumPy arrays and tensors."""

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array


def tensor(values: Array, device: str | torch.device = "cpu") -> Tensor:
    """Floats as float32 and integers as int64, always as a copy."""
    kind = torch.float32 if values.dtype.kind == "f" else torch.int64
    return torch.tensor(np.ascontiguousarray(values), dtype=kind, device=device)


def array(values: Tensor) -> Array:
    return values.detach().float().cpu().contiguous().numpy()


def gp_device(device: str) -> str:
    """The GP factorises in float64, which MPS does not have. Records name the device used."""
    return "cpu" if device == "mps" else device
