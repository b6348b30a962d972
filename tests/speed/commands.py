"""The command line of this checkout or of the last release, timed as a user waits for it."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
RELEASE = "f9c025a"


def command(checkout, *arguments):
    """Its seconds by the clock, and the most gigabytes that its main process held."""
    started = time.perf_counter()
    line = [sys.executable, "-P", "-m", "benchmark", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    # Sampled, because the system's own peak starts from that of the process that forked it.
    peak = 0
    with psutil.Popen(line, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1e9
