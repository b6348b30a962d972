"""VH-CBM's stages against the paper's recipes, and against the machine's matrix rate."""

import baselines
import pytest
import torch
from generated import dataset, matmul_rate, processor_seconds, seconds, training
from torch.utils._python_dispatch import TorchDispatchMode

from benchmark.methods import heads_by_sparsity
from benchmark.methods._gp.closed_form import ClosedFormGp
from benchmark.methods._heads.dense import sampled_loss
from benchmark.methods._heads.sampled import (
    expected_task_probabilities,
    fit_sampled_head,
    prediction_draws,
)
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.tensors import array, tensor


def points_of(data):
    return tensor(Standardiser.fit(data.embeddings).to_sphere(data.embeddings))


class MatrixOperations(TorchDispatchMode):
    """Counts the dense products' operations. A float64 one counts twice: it runs at half rate."""

    total = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.__name__.split(".")[0] in ("mm", "bmm", "addmm", "addmm_", "baddbmm"):
            left, right = args[-2:]
            if not left.is_sparse:
                self.total += left.numel() * right.shape[-1] * left.element_size() // 2
        return function(*args, **kwargs or {})


@pytest.fixture(scope="module")
def stages():
    """The last round of a cell at CUB's size, with random annotation."""
    data = dataset("cub")
    points, given = points_of(data), training(data)
    labelled = points[:340], data.concepts[:340], data.schema
    gp = ClosedFormGp.fit(*labelled)
    train, val, test = (gp.predict(points[data.rows(s)]) for s in ("train", "val", "test"))
    head = fit_sampled_head(train, val, given)
    return {
        "gp_fit": lambda: ClosedFormGp.fit(*labelled),
        "gp_predict": lambda: gp.predict(points),
        "head_fit": lambda: fit_sampled_head(train, val, given),
        "head_predict": lambda: expected_task_probabilities(test, head, prediction_draws(head)),
        "anec": lambda: heads_by_sparsity(array(train.mean), given.labels, given),
    }


@pytest.mark.parametrize("stage", ["gp_fit", "gp_predict", "head_fit", "head_predict", "anec"])
def test_share_of_the_matrix_rate(note_row, stages, stage):
    """The baseline is the time that the stage's products would take at the machine's best rate."""
    with MatrixOperations() as counted:
        stages[stage]()
    took, _ = processor_seconds(stages[stage])
    rate = matmul_rate(clock=processor_seconds)
    note_row(counted.total / rate, took, f"of {rate / 1e9:.0f} GFLOP/s")
    assert counted.total > 0


@pytest.mark.parametrize("name", ["cub", "shapes3d"])
def test_round(against, name):
    data = dataset(name)
    points = points_of(data)

    def one_round():
        return ClosedFormGp.fit(points[:340], data.concepts[:340], data.schema).predict(points)

    scores = against(one_round, baselines.svgp_round(data.schema))
    assert scores.mean.isfinite().all()
    assert (scores.std > 0).all()


def test_task_head(against):
    torch.manual_seed(0)
    data = dataset("shapes3d")
    points, given = points_of(data), training(data)
    gp = ClosedFormGp.fit(points[:340], data.concepts[:340], data.schema)
    train, val = (gp.predict(points[data.rows(split)]) for split in ("train", "val"))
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
