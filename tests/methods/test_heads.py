"""The task heads and their optimiser."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from benchmark._checks.planted import planted
from benchmark._plugins.registry import METHODS
from benchmark._protocol.rounds import fit_seeded
from benchmark.methods import Need, vh_cbm
from benchmark.methods._heads import dense, sparse
from benchmark.methods._training.lbfgs import lbfgs
from benchmark.methods._training.tensors import tensor

PROBLEM = planted(frozenset({Need.IMAGE_EMBEDDINGS}))


def test_lbfgs_finds_the_bottom_of_rosenbrocks_valley():
    def rosenbrock(position):
        x, y = position.tolist()
        gradient = [-400 * x * (y - x**2) - 2 * (1 - x), 200 * (y - x**2)]
        return 100 * (y - x**2) ** 2 + (1 - x) ** 2, torch.tensor(gradient).double()

    found = lbfgs(rosenbrock, torch.tensor([-1.2, 1]).double(), steps=100, tolerance=1e-12)
    assert found.tolist() == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize(("draws", "classes"), [(1, 2), (4, 3), (2, 20)])
def test_the_written_gradient_is_that_of_the_papers_loss(draws, classes, monkeypatch):
    monkeypatch.setattr(dense, "_BLOCK_LOGITS", 64)
    torch.manual_seed(0)
    features, labels = torch.randn(draws, 50, 5), torch.randint(classes, (50,))
    weights = torch.randn(classes, 5, requires_grad=True)
    loss = dense.sampled_loss(weights @ features.mT, labels)
    ours = dense._Misfit(features, labels, classes)(weights.detach())
    torch.testing.assert_close(ours, (loss, *torch.autograd.grad(loss, weights)))


def test_the_dense_head_is_scikit_learns_regression_on_standardised_scores(monkeypatch):
    random = np.random.RandomState(0)
    labels = random.randint(3, size=600)
    standard = np.eye(3, 6)[labels] + random.randn(600, 6)
    standard = (standard - standard.mean(axis=0)) / standard.std(axis=0)
    scores = standard * [1, 10, 0.1, 1, 1, 1] + 3
    no_validation = torch.empty(1, 0, 6), torch.empty(0, dtype=torch.int64)
    monkeypatch.setattr(dense, "_RIDGES", (1e-3,))
    head = dense.fit_to_draws(tensor(scores)[None], tensor(labels), *no_validation, 3)
    theirs = LogisticRegression(C=1 / (1e-3 * 600), tol=1e-8).fit(standard, labels)
    assert head.probabilities(scores) == pytest.approx(theirs.predict_proba(standard), abs=0.02)


@pytest.mark.parametrize(
    "name", ["lp-budget", "lp-all", "kernel-ridge", "vh-cbm-random", "vh-cbm-plus", "vh-cbm-focus"]
)
def test_concepts_that_never_vary_tell_nothing_of_the_task(name):
    data = replace(PROBLEM.data, annotations=np.zeros_like(PROBLEM.truth))
    method = fit_seeded(METHODS.resolve(name).load()(), data)
    assert np.ptp(method.predict(PROBLEM.test).task_probabilities, axis=0).max() < 0.02


def test_no_head_amplifies_rounding_errors():
    data = PROBLEM.data
    scores, val_scores = (
        np.float32(-5 + 1e-5 * np.eye(3)[labels]) for labels in (data.labels, data.val_labels)
    )
    heads = sparse.heads_by_sparsity(scores, data.labels, data)
    for head in (dense.fit_head(scores, val_scores, data), *heads):
        assert np.ptp(head.probabilities(scores), axis=0).max() < 1e-3


def test_the_quicker_path_of_large_problems_is_as_accurate(monkeypatch):
    random = np.random.RandomState(0)
    labels = np.arange(800) % 20
    scores = (random.rand(20, 40) < 0.3)[labels] + 0.7 * random.randn(800, 40)
    data = replace(PROBLEM.data, classes=tuple(map(str, range(20))))

    def accuracy():
        heads = sparse.heads_by_sparsity(scores[:400], labels[:400], data)
        return np.mean([h.probabilities(scores[400:]).argmax(1) == labels[400:] for h in heads])

    thorough = accuracy()
    monkeypatch.setattr(sparse, "LARGE_FIT", 0)
    assert accuracy() > thorough - 0.02 > 0.6


@pytest.mark.parametrize("name", ["vh-cbm-random", "vh-cbm-plus"])
def test_a_very_large_split_is_sampled_and_keeps_every_annotation(name, monkeypatch):
    monkeypatch.setattr(vh_cbm, "MOST_TRAINING_IMAGES", 40)
    monkeypatch.setattr(vh_cbm, "MOST_VALIDATION_IMAGES", 20)
    monkeypatch.setattr(vh_cbm, "_BLOCK_ROWS", 25)
    annotations = np.where(np.arange(120)[:, None] % 2, -1, PROBLEM.truth)
    method = METHODS.resolve(name).load()()
    fit_seeded(method, replace(PROBLEM.data, annotations=annotations))
    assert np.array_equal(method.get_state().arrays["annotations"], PROBLEM.truth[::2])
    classes = method.predict(PROBLEM.test).task_probabilities.argmax(axis=1)
    assert (classes == PROBLEM.test_labels).mean() > 0.8


def test_without_validation_the_ridge_still_suits_the_data():
    random, labels = np.random.RandomState(0), np.arange(200) % 2
    no_validation = torch.empty(1, 0, 60), torch.empty(0, dtype=torch.int64)

    def length(signal):
        scores = random.randn(200, 60) + signal * labels[:, None] * (np.arange(60) == 0)
        scores /= scores.std(axis=0)
        head = dense.fit_to_draws(tensor(scores)[None], tensor(labels), *no_validation, 2)
        return np.linalg.norm(head.weight)

    assert length(signal=8) > 2 * length(signal=0)
