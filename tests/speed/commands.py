"""The command line of this checkout or of the last release, timed as a user waits for it."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASE = "f9c025a"


def command(checkout, *arguments):
    """Its seconds by the clock, and the most gigabytes that one of its processes held."""
    started = time.perf_counter()
    line = [sys.executable, "-P", "-m", "benchmark", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with subprocess.Popen(line, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1e6
