"""CUDA against the CPU. Run with `tox -e gpu`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from support import results
from tiny_models import MINI, distance, embed

from benchmark import metrics
from benchmark._backbones import Runtime, load_detector, locate, on_device
from benchmark._checks.planted import SCHEMA, planted
from benchmark._plugins import METHODS
from benchmark._protocol import fit_seeded
from benchmark._results import read_records
from benchmark.methods import Supervision

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"),
]
GPU = "cuda:0"


@pytest.fixture(autouse=True)
def _as_in_a_worker():
    with on_device(GPU):
        yield


def outcome(name, device):
    """Concept AUC, and task F1 without and with every correction; also the raw probabilities."""
    kind = METHODS.resolve(name).load()
    problem = planted(frozenset(kind.needs))
    labels = problem.truth * 0 - 1 if kind.supervision == Supervision.NONE else problem.truth
    method = fit_seeded(kind(), replace(problem.data, annotations=labels, device=device))
    prediction = method.predict(problem.test).as_arrays()
    tasks = [prediction.task_probabilities]
    if kind.predicts_concepts:
        tasks.append(method.intervene(problem.test, problem.test_concepts))
    auc = metrics.concept_roc_auc(
        SCHEMA.activations(problem.test_concepts), prediction.concept_scores
    )
    return [auc, *(metrics.task_f1(problem.test_labels, t.argmax(axis=1)) for t in tasks)], tasks[0]


@pytest.mark.parametrize("name", METHODS.built_in)
def test_every_method_agrees_and_repeats(name):
    """The neural baselines too. The devices draw other random numbers, hence the margin."""
    (on_gpu, first), (_, second) = outcome(name, GPU), outcome(name, GPU)
    assert on_gpu == pytest.approx(outcome(name, "cpu")[0], abs=0.05)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(("precision", "margin"), [("fp32", 1e-4), ("bf16", 0.05)])
@pytest.mark.parametrize("kind", ["siglip", "dinov3", "resnet", "timm_vit", "open_clip"])
def test_encoders_agree(kind, precision, margin, tmp_path):
    name = getattr(tiny_models, kind)(tmp_path / kind)
    assert distance(embed(name, runtime=Runtime(GPU, precision)), embed(name)) < margin


@pytest.mark.parametrize("kind", ["owlvit", "grounding_dino"])
def test_detectors_agree(kind, tmp_path):
    weights = locate(getattr(tiny_models, kind)(tmp_path / kind))
    pictures = [MINI.images.open(row) for row in range(4)]

    def scores(device):
        detector = load_detector(weights, Runtime(device), 96)
        return detector.detect(detector.prepare(pictures), "bird", ("black wing", "red"))[..., 0]

    assert scores(GPU) == pytest.approx(scores("cpu"), abs=1e-3)


def test_a_gpu_worker_records_its_peak_memory(run, table):
    code, printed = run("--dataset", table, "--method=vh-cbm-plus", "--devices=0", "--jobs=1")
    record = next(r for r in read_records([Path("results")]) if r.method == "vh-cbm-plus")
    assert code == 0, printed
    assert record.peak_gpu_memory_mb > 0, printed
    assert results().query("method == 'vh-cbm-plus'").f1_concept.min() > 0.7
