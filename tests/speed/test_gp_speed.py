import subprocess
import sys
from pathlib import Path

import baselines
import psutil
import pytest
import torch
from generated import dataset, matmul_rate, seconds, training

from benchmark._runner.environment import PeakMemory
from benchmark.methods._gp.closed_form import ClosedFormGp
from benchmark.methods._heads.dense import fit_sampled_head, sampled_loss
from benchmark.methods._parts.numerics import tensor
from benchmark.methods._parts.scaling import Standardiser


def points_of(data):
    return tensor(Standardiser.fit(data.embeddings).to_sphere(data.embeddings))


def one_round(data, points, annotated=340):
    gp = ClosedFormGp.fit(points[:annotated], data.concepts[:annotated], data.schema)
    return gp, gp.posterior.predict(points)


def round_memory(repeats, concepts, annotated):
    """In MB: the process's peak, what the round adds to its inputs and outputs, and the model."""
    data = dataset("cub", concepts=concepts)
    points = points_of(data).repeat(repeats, 1)
    one_round(dataset("derma"), points[:500], 40)
    before = psutil.Process().memory_info().rss / 2**20
    with PeakMemory() as peak:
        gp, outputs = one_round(data, points, annotated)
    added = peak.resident_mb - before - sum(output.nbytes for output in outputs) / 2**20
    kept = getattr(gp.posterior, "_updates", None)
    matrices = [update.matrix for update in kept] if kept else [gp.posterior._covariances]
    return peak.resident_mb, added, sum(matrix.nbytes for matrix in matrices) / 2**20


def memory_note(*sizes):
    """Measured in a new process, which no earlier case has grown."""
    code = f"from test_gp_speed import *; print(*round_memory{sizes})"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent)
    note = "process {:,.0f} MB, working {:,.0f} MB, of which the model keeps {:,.0f}"
    return note.format(*map(float, printed.split()))


def prediction_operations(posterior, rows):
    """Multiplications and additions; a float64 one counts twice, since it runs at half rate."""
    (count, width), channels = posterior.points.shape, len(posterior.constant)
    updates = sum(update.matrix.numel() for update in posterior._updates)
    return 2 * rows * (2 * count * (width + 2 * count + channels) + updates)


@pytest.mark.parametrize("name", ["cub", "shapes3d"])
def test_round(against, name):
    data = dataset(name)
    points = points_of(data)

    def note(result):
        took, _ = seconds(lambda: result[0].posterior.predict(points))
        peak = matmul_rate()
        share = prediction_operations(result[0].posterior, len(points)) / took / peak
        memory = f"; {memory_note(1, 112, 340)}" if name == "cub" else ""
        return f"predicting at {share:.0%} of {peak / 1e9:.0f} GFLOP/s{memory}"

    _, (mean, variance) = against(
        lambda: one_round(data, points), baselines.svgp_round(data.schema), note=note
    )
    assert mean.isfinite().all() and (variance > 0).all()


@pytest.mark.parametrize(
    "sizes",
    [(10, 112, 340), (1, 1_120, 340), (1, 112, 3_400)],
    ids=["images", "concepts", "annotations"],
)
def test_ten_times_the(against, sizes):
    """The baseline is the round at CUB's size, so the growth is one over the ratio."""
    plain, larger = dataset("cub"), dataset("cub", concepts=sizes[1])
    points = points_of(plain)
    small = min(seconds(lambda: one_round(plain, points))[0] for _ in range(2))
    many = points_of(larger).repeat(sizes[0], 1)
    _, (mean, _) = against(
        lambda: one_round(larger, many, sizes[2]), small, 1, lambda _: memory_note(*sizes)
    )
    assert mean.isfinite().all()


def test_task_head(against):
    torch.manual_seed(0)
    data = dataset("shapes3d")
    points, given = points_of(data), training(data)
    gp = ClosedFormGp.fit(points[:340], data.concepts[:340], data.schema)
    train, val = (gp.believe(points[data.rows(split)]) for split in ("train", "val"))
    labels, val_labels, val_draws = (
        tensor(given.labels),
        tensor(given.val_labels),
        baselines.draws(val),
    )
    took, layer = seconds(
        lambda: baselines.adam_head(baselines.draws(train), labels, val_draws, val_labels, 2)
    )
    theirs = sampled_loss(layer(val_draws).mT, val_labels).item()

    def loss(head):
        return sampled_loss(
            (val_draws @ tensor(head.weight) + tensor(head.bias)).mT, val_labels
        ).item()

    head = against(
        lambda: fit_sampled_head(train, val, given),
        took,
        note=lambda h: f"validation loss {loss(h):.5f} against {theirs:.5f}",
    )
    assert loss(head) <= theirs
