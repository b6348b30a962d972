"""What a record says about the machine: versions, hardware and peak memory."""

import importlib.metadata
import platform
import threading
from functools import cache
from itertools import islice
from pathlib import Path
from types import TracebackType

import psutil
import torch

import benchmark

_PACKAGES = (
    "torch",
    "numpy",
    "scikit-learn",
    "transformers",
    "timm",
    "gpytorch",
    "onnxruntime",
)


@cache
def environment(device: str) -> dict[str, str]:
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    installed = (
        found
        for name in _PACKAGES
        for found in islice(importlib.metadata.distributions(name=name), 1)
    )
    return {
        "cbm-benchmark": benchmark.__version__,
        "python": platform.python_version(),
        **{each.name.lower(): each.version for each in installed},
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": f"{next(names, platform.processor())}, {psutil.cpu_count()} cores",
        "device": torch.cuda.get_device_name(device) if device.startswith("cuda") else device,
    }


class PeakMemory:
    """Samples this process's resident memory. The system's own peak cannot be reset per cell."""

    def __init__(self, device: str = "cpu") -> None:
        self._gpu = device if device.startswith("cuda") else None
        self._done, self._thread = (
            threading.Event(),
            threading.Thread(target=self._sample, daemon=True),
        )
        self.resident_mb = 0.0
        self.gpu_mb: float | None = None

    def _sample(self) -> None:
        process, finished = psutil.Process(), False
        while not finished:
            finished = self._done.wait(0.02)
            self.resident_mb = max(self.resident_mb, process.memory_info().rss / 2**20)

    def __enter__(self) -> "PeakMemory":
        if self._gpu:
            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(self._gpu)
        self._thread.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._done.set()
        self._thread.join()
        if self._gpu:
            self.gpu_mb = torch.cuda.max_memory_allocated(self._gpu) / 2**20
