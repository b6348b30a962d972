import baselines
import numpy as np
import pytest
import torch
from generated import dataset, noisy_scores, seconds
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmark import metrics
from benchmark.methods._heads.sparse import ElasticNet
from benchmark.methods._solvers.probe import Probes
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.tensors import tensor


@pytest.mark.parametrize(("name", "rows"), [("cub", 5_794), ("shapes3d", 30_000)])
def test_dci(against, name, rows):
    truth, scores = noisy_scores(name, rows)
    took, theirs = baselines.forest_dci(name, rows)
    ours = against(
        lambda: metrics.disentanglement(truth, scores),
        took,
        note=lambda d: f"{d:.3f} against {theirs:.3f}",
    )
    assert ours == pytest.approx(theirs, abs=0.02)


def test_metrics(against):
    truth, scores = noisy_scores("cub", 30_000)
    truth, probabilities = truth.astype(np.int64), expit(4 * scores - 2)
    decisions = (probabilities > 0.5).astype(np.int64)
    took, theirs = seconds(lambda: baselines.metric_loop(truth, decisions, probabilities))
    others = metrics.concept_roc_auc, metrics.ecce_r, metrics.ecce_mad, metrics.ece1, metrics.ece2

    def ours():
        return [metrics.concept_f1(truth, decisions), *(f(truth, probabilities) for f in others)]

    assert against(ours, took) == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("rows", [340, 4_796])
def test_probes(against, rows):
    data, strength = dataset("cub"), 30.0
    inputs, values = (
        Standardiser.fit(data.embeddings).to_sphere(data.embeddings[:rows]),
        data.concepts[:rows],
    )
    varied = np.flatnonzero(values.any(axis=0))
    took, fits = seconds(
        lambda: [LogisticRegression(C=strength).fit(inputs, values[:, n]) for n in varied]
    )

    def objective(weight, bias):
        signed = (inputs @ weight + bias) * (1 - 2 * values[:, varied])
        return (np.logaddexp(0, signed).sum() + np.square(weight).sum() / (2 * strength)) / len(
            varied
        )

    theirs = objective(
        np.concatenate([f.coef_ for f in fits]).T, np.concatenate([f.intercept_ for f in fits])
    )

    def ours():
        weight, bias = Probes(inputs, values, data.schema, "cpu").fit(strength)
        return weight[:, varied], bias[varied]

    fitted = against(
        ours, took, note=lambda fit: f"objective {objective(*fit):.2f} against {theirs:.2f}"
    )
    assert objective(*fitted) <= theirs * 1.001


def test_sparse_head(against):
    """glm-saga would take half an hour over its 2,000 epochs, so it stops at 100."""
    torch.manual_seed(0)
    _, scores = noisy_scores("cub", 4_796, noise=0.5)
    standard, labels, l1 = (
        tensor(Standardiser.fit(scores)(scores)),
        tensor(dataset("cub").labels[:4_796]),
        0.0007,
    )
    problem = ElasticNet(standard, labels, 200)
    took, weights = seconds(lambda: problem.glm_saga(l1, epochs=100))
    theirs = problem.objective(weights, l1)

    def ours():
        return problem.objective(
            ElasticNet(standard, labels, 200).fista(l1, problem.start(), 2_000), l1
        )

    assert against(ours, took, note=lambda o: f"objective {o:.4f} against {theirs:.4f}") <= theirs
