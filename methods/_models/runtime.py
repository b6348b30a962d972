"""The device and precision that pretrained models run in."""

from dataclasses import dataclass

import torch

from benchmark._common import InputError


@dataclass(frozen=True)
class Runtime:
    device: str = "cpu"
    precision: str = "fp32"

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    def autocast(self) -> torch.autocast:
        kind = torch.device(self.device).type
        return torch.autocast(kind, torch.bfloat16, enabled=self.precision == "bf16")


def _has_bf16(device: str) -> bool:
    if device.startswith("cuda"):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # Without these instructions bf16 is emulated, and slower than fp32.
    return device == "cpu" and bool(
        torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    )


def choose_runtime(device: str = "auto", precision: str = "auto") -> Runtime:
    """Settle `auto`. A device that is named but absent is an error, never a fallback."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = [*gpus, *["mps"] * torch.backends.mps.is_available(), "cpu"]
    device = f"cuda:{device}" if device.isdigit() else device
    device = {"auto": present[0], "cuda": "cuda:0"}.get(device, device)
    if device not in present:
        raise InputError(
            f"device {device} is not on this machine; choose from {', '.join(present)}"
        )
    if precision == "auto":
        precision = "bf16" if _has_bf16(device) else "fp32"
    return Runtime(device, precision)
