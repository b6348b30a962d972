"""What a record says about the machine: versions, hardware and peak memory."""

import importlib.metadata
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path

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


@contextmanager
def peak_memory(device: str) -> Iterator[dict[str, float]]:
    """A record's two peaks, once it ends. Sampled, since the system's own cannot be reset."""
    peaks = {"peak_memory_mb": 0.0}
    done = threading.Event()

    def sample() -> None:
        process = psutil.Process()
        finished = False
        while not finished:
            finished = done.wait(0.02)
            peaks["peak_memory_mb"] = max(
                peaks["peak_memory_mb"], process.memory_info().rss / 2**20
            )

    if device.startswith("cuda"):
        torch.cuda.init()
        torch.cuda.reset_peak_memory_stats(device)
    (sampler := threading.Thread(target=sample, daemon=True)).start()
    try:
        yield peaks
    finally:
        done.set()
        sampler.join()
    if device.startswith("cuda"):
        peaks["peak_gpu_memory_mb"] = torch.cuda.max_memory_allocated(device) / 2**20
