"""Whole cells, each in a new process on one thread, as a worker runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import ROOT
from generated import dataset, write_large_table, write_table

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def run_cell(checkout, table, method, out):
    command = [sys.executable, "-P", Path(__file__).with_name("one_cell.py"), table, method, out]
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(checkout)}
    printed = subprocess.check_output(command, env=environment, text=True)
    return json.loads(printed.splitlines()[-1])


def parts(cell):
    return " + ".join(f"{seconds:.1f} {stage}" for stage, seconds in cell["seconds"].items())


@pytest.fixture(scope="module")
def cub(tmp_path_factory):
    return write_table(dataset("cub"), tmp_path_factory.mktemp("table") / "cub")


@pytest.mark.parametrize("method", ["vh-cbm-active", "vh-cbm-plus", "vh-cbm-random"])
def test_cell(note_row, release, cub, method):
    theirs, ours = run_cell(release, cub, method, "theirs"), run_cell(ROOT, cub, method, "ours")
    totals = (sum(cell["seconds"].values()) for cell in (theirs, ours))
    note_row(*totals, f"{parts(ours)}, against {parts(theirs)}")
    for name in ("f1_task", "f1_concept", "roc_auc_concept"):
        assert ours["metrics"][name] > theirs["metrics"][name] - 0.005, name


def test_every_method_on_embeddings(note_row, release, tmp_path):
    """The cells of `run --all` that are not encoding or fine-tuning, at the size of shapes-mini."""
    data, kept = dataset("shapes3d"), {"train": 600, "val": 100, "test": 300}
    rows = np.concatenate([data.rows(split)[:count] for split, count in kept.items()])
    table = write_table(data, tmp_path / "shapes", np.isin(np.arange(len(data)), rows))
    theirs, ours = run_cell(release, table, "all", "theirs"), run_cell(ROOT, table, "all", "ours")
    note = f"{ours['cells']} cells against {theirs['cells']}"
    note_row(theirs["whole_run"], ours["whole_run"], note)
    assert ours["cells"] >= theirs["cells"]


@pytest.mark.parametrize(("concepts", "classes"), [(12, 10), (112, 200)])
def test_million_images(note_row, tmp_path, concepts, classes):
    """Needs 7 GB of disk. The baseline is ten times a run on a tenth of the rows."""
    small, large = (
        run_cell(
            ROOT,
            write_large_table(tmp_path / f"table{rows}", rows, concepts, classes),
            "vh-cbm-active",
            f"out{rows}",
        )
        for rows in (100_000, 1_000_000)
    )
    note = f"{parts(large)}; {large['gigabytes']:.2f} GB beyond mapped files"
    note_row(10 * small["whole_run"], large["whole_run"], note)
    assert large["metrics"]["roc_auc_concept"] > 0.9
