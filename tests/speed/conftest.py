"""Each case times its baseline in the same run. Ratios are printed, and never asserted."""

import os
import shutil
import subprocess

import pytest
import torch
from commands import RELEASE, ROOT
from tabulate import tabulate

# Unlike the tests, the encoding benchmarks download real models.
os.environ.pop("HF_HUB_OFFLINE", None)

_ROWS = []


@pytest.fixture
def note_row(request):
    """Add a row to the table that is printed at the end."""

    def add(baseline, ours, note=""):
        figures = f"{baseline:,.2f}", f"{ours:,.3f}", f"{baseline / ours:,.2f}"
        _ROWS.append([request.node.name.removeprefix("test_"), *figures, note])

    return add


@pytest.fixture
def against(benchmark, note_row):
    """Time `ours`, and note how many times faster it is than a baseline of so many seconds."""

    def measure(ours, baseline, rounds=3, note=lambda result: ""):
        result = benchmark.pedantic(ours, rounds=rounds)
        took = benchmark.stats.stats.min
        benchmark.extra_info.update(baseline_seconds=baseline, ratio=baseline / took)
        note_row(baseline, took, note(result))
        return result

    return measure


@pytest.fixture(scope="session", autouse=True)
def _warm_optimisers():
    torch.optim.SGD([torch.zeros(1)])


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["git", "archive", "-o", folder / "source.zip", RELEASE], cwd=ROOT, check=True)
    shutil.unpack_archive(folder / "source.zip", folder)
    return folder


def pytest_terminal_summary(terminalreporter):
    header = ["Case", "Baseline s", "Ours s", "Ratio", "Note"]
    terminalreporter.write_line(tabulate(_ROWS, header, tablefmt="github", disable_numparse=True))
