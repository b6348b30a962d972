"""The device, precision and batch size that pretrained models run with."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from benchmark._common import Array, InputError, one_line


@dataclass(frozen=True)
class Runtime:
    device: str = "cpu"
    precision: str = "fp32"
    """"fp32", "bf16" or "int8"."""
    batch_size: int | None = None
    """Pictures in a forward pass. None leaves it to the model and the device."""

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    def autocast(self) -> AbstractContextManager[Any]:
        if self.precision != "bf16":
            return nullcontext()
        return torch.autocast(torch.device(self.device).type, torch.bfloat16)

    def batches(self, count: int, on_cpu: int, on_gpu: int) -> list[Array]:
        """Runs of row numbers, of `batch_size` or else of the default for this kind of device."""
        size = self.batch_size or (on_cpu if self.device == "cpu" else on_gpu)
        return [np.arange(start, min(start + size, count)) for start in range(0, count, size)]


def memory_format(device: str) -> torch.memory_format:
    """Channels-last is faster for convolutions, but gives BatchNorm wrong gradients on MPS."""
    return torch.contiguous_format if device == "mps" else torch.channels_last


@contextmanager
def _usable(device: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise InputError(
            f"the GPU {device} is listed, but cannot be used ({one_line(error)}); mend its driver, "
            "or add --devices cpu (--device cpu, outside `run`)"
        ) from error


@contextmanager
def on_device(device: str) -> Iterator[None]:
    """Meanwhile a CUDA device is the current one, with true fp32 and repeatable kernels."""
    if not device.startswith("cuda"):
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    with ExitStack() as undo:
        with _usable(device):
            # Otherwise every worker also opens a context on the first GPU.
            undo.enter_context(torch.cuda.device(device))
            # A card that this torch has no kernels for fails only at its first one.
            torch.ones(1, device=device).item()
        cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
        for backend, flag in ((cudnn, "allow_tf32"), (cudnn, "benchmark"), (matmul, "allow_tf32")):
            undo.callback(setattr, backend, flag, getattr(backend, flag))
            setattr(backend, flag, False)
        undo.callback(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        # An operation that has no deterministic kernel warns, so that a plugin's still runs.
        torch.use_deterministic_algorithms(True, warn_only=True)
        yield


@contextmanager
def within_device_memory(setting: str = "--batch-size") -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(f"the GPU ran out of memory on a batch; lower {setting}") from error


def _has_bf16(device: str) -> bool:
    if device.startswith("cuda"):
        with _usable(device):
            return torch.cuda.get_device_capability(device) >= (8, 0)
    # Without these instructions bf16 is emulated, and slower than fp32.
    return device == "cpu" and bool(
        torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    )


def choose_runtime(
    device: str = "auto", precision: str = "auto", batch_size: int | None = None
) -> Runtime:
    """Resolve `auto`, which never means MPS or int8. An absent device is an error."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = [*gpus, "cpu", *["mps"] * torch.backends.mps.is_available()]
    automatic = "cpu" if precision == "int8" else present[0]
    device = f"cuda:{device}" if device.isdigit() else device
    device = {"auto": automatic, "cuda": "cuda:0"}.get(device, device)
    if device not in present:
        raise InputError(
            f"device {device} is not on this machine; choose from {', '.join(present)}"
        )
    if precision == "auto":
        precision = "bf16" if _has_bf16(device) else "fp32"
    if precision == "int8" and device != "cpu":
        raise InputError(f"--precision int8 runs on a CPU, not on {device}; add --devices cpu")
    return Runtime(device, precision, batch_size)
