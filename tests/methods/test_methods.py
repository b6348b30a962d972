"""Every method learns planted concepts, and stops doing so when its defining step is broken."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import cross_entropy

from benchmark import metrics
from benchmark._checks.check import check_plugin
from benchmark._checks.planted import SCHEMA, planted
from benchmark._plugins.registry import METHODS
from benchmark._protocol.rounds import fit_seeded
from benchmark.datasets import InputError
from benchmark.methods import Need, Supervision, cbm, labo, lf_cbm, vlg_cbm, zero_shot
from benchmark.methods._features.crops import crop_to_concepts
from benchmark.methods._features.pixels import load_checkpoint
from benchmark.methods._features.task_features import TaskPredictor
from benchmark.methods._heads.sparse import NEC_LEVELS, ElasticNet, heads_by_sparsity
from benchmark.methods._solvers.probe import Probes
from benchmark.methods._training.tensors import tensor
from benchmark.metrics import f1_thresholds

pytestmark = pytest.mark.usefixtures("short_fine_tuning")
CONTROLS = ("prior", "class-lookup", "black-box", "true-concepts")
BLACK_BOXES = ("black-box+balanced", "black-box+groups")


def fitted(name, change=lambda data: data, **settings):
    method = METHODS.resolve(name).load()
    problem = planted(frozenset(method.needs))
    labels = problem.truth.copy()
    labels[
        {Supervision.NONE: 0, Supervision.BUDGET: 80, Supervision.FULL: 120}[method.supervision] :
    ] = -1
    data = change(replace(problem.data, annotations=labels))
    return fit_seeded(method(method.Config(**settings)), data), problem


def quality(name, change=lambda data: data, **settings):
    method, problem = fitted(name, change, **settings)
    prediction, truth = method.predict(problem.test), SCHEMA.activations(problem.test_concepts)
    return {
        "auc": metrics.concept_roc_auc(truth, prediction.concept_scores),
        "f1": metrics.concept_f1(truth, prediction.decisions(SCHEMA)),
        "brier": metrics.brier_score(truth, prediction.concept_probabilities),
        "task": metrics.task_f1(problem.test_labels, prediction.task_probabilities.argmax(axis=1)),
    }


@pytest.mark.parametrize("name", METHODS.built_in)
def test_contract(name):
    failures = [failure for *_, failure in check_plugin(name)]
    assert len(failures) >= 5, failures
    assert not any(failures), failures


@pytest.mark.parametrize(
    "name", [n for n in METHODS.built_in if n not in (*CONTROLS, *BLACK_BOXES)]
)
def test_learns_planted_concepts(name):
    scores = quality(name)
    assert scores["auc"] > 0.9, scores
    assert scores["f1"] > 0.78, scores
    assert scores["task"] > 0.85, scores


def test_prior_is_calibrated_and_useless():
    scores = quality("prior")
    assert scores["auc"] == 0.5
    assert scores["brier"] == pytest.approx(0.235, abs=0.015)


@pytest.mark.parametrize(
    ("name", "owner", "step", "broken", "measure"),
    [
        ("zero-shot", zero_shot, "cosines", lambda images, texts: images @ texts[::-1].T, "auc"),
        ("labo", labo, "cosines", lambda images, texts: images @ texts[::-1].T, "auc"),
        (
            "labo",
            labo,
            "cross_entropy",
            lambda logits, labels: cross_entropy(-logits, labels),
            "task",
        ),
        ("lf-cbm", lf_cbm, "cubed_cosine", lambda student, teacher: 0 * student.sum(dim=0), "auc"),
        (
            "vlg-cbm",
            vlg_cbm,
            "label_free_presence",
            lambda scores, schema: scores[::-1] > 0.3,
            "auc",
        ),
        ("cbm-full", cbm, "concept_losses", lambda logits, *_: 0 * logits, "auc"),
        ("cbm-budget", cbm, "augment", lambda pixels: pixels.flip(0), "auc"),
    ],
)
def test_fails_without_its_defining_step(name, owner, step, broken, measure, monkeypatch):
    monkeypatch.setattr(owner, step, broken)
    assert quality(name)[measure] < 0.78


@pytest.mark.parametrize("name", ["vh-cbm-random", "vh-cbm-plus", "lp-budget", "lp-all"])
def test_fails_with_other_images_labels(name):
    assert (
        quality(name, lambda data: replace(data, annotations=np.roll(data.annotations, 1, 0)))["f1"]
        < 0.7
    )


def test_labo_weights_are_a_softmax_over_concepts():
    head = fitted("labo")[0].head
    assert head.weight.sum(axis=0) == pytest.approx(1)
    assert head.weight.min() > 0
    assert not head.bias.any()


def test_cubing_follows_the_strongest_activations():
    teacher, student = (
        torch.tensor([[2.0], [-1], [-1], [0]]),
        torch.tensor([[2.0], [0], [-1], [-1]]),
    )
    assert lf_cbm.cubed_cosine(student, teacher).item() == pytest.approx(65 / 66)
    assert fitted("lf-cbm", clip_cutoff=2.0)[0].details() == {"concepts_kept": 0}


def test_calibration_keeps_the_scores_and_mends_the_probabilities():
    plain, calibrated = quality("zero-shot"), quality("zero-shot+cal")
    assert calibrated["auc"] == plain["auc"]
    assert calibrated["brier"] < plain["brier"] / 2


def test_reweighting_gives_every_value_equal_weight():
    labels = np.zeros((1_000, 3), dtype=int)
    labels[:100] = 1
    weights = cbm.balancing_weights(labels, planted(frozenset()).data)
    assert weights[:100, 0].sum() == pytest.approx(weights[100:, 0].sum(), rel=0.01)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("vlg-cbm", {"crop_to_concept": True, "threshold": 0.15}),
        ("lf-cbm", {"head_solver": "glm-saga", "head_epochs": 100}),
        ("lp-budget", {"thresholds": True}),
        ("vh-cbm-plus", {"task_features": False, "thresholds": False}),
    ],
)
def test_options_learn_too_and_print_nothing(name, settings, capsys):
    scores = quality(name, **settings)
    assert scores["auc"] > 0.9
    assert scores["task"] > 0.85
    assert not capsys.readouterr().out


def test_fine_tuning_moves_every_layer_of_the_backbone(tmp_path):
    start = planted(frozenset({Need.CNN})).data.models.cnn().state_dict()
    safetensors.torch.save_file(start, tmp_path / "start.safetensors")
    method, _ = fitted("cbm-full", checkpoint=tmp_path / "start.safetensors", epochs=1)
    tuned = method._network[1].state_dict()
    assert [name for name in start if torch.equal(start[name], tuned[name])] == []


def test_a_frozen_checkpoint_is_loaded_and_left_alone(tmp_path):
    state = planted(frozenset({Need.CNN})).data.models.cnn().state_dict()
    safetensors.torch.save_file(state, tmp_path / "named.safetensors")
    torch.save(
        {f"features.{n}.{name}": v for n, (name, v) in enumerate(state.items())},
        tmp_path / "other.pth",
    )
    for file in ("named.safetensors", "other.pth"):
        method, _ = fitted("cbm-full", frozen=True, checkpoint=tmp_path / file, epochs=1)
        torch.testing.assert_close(method._network[1].state_dict(), state)
    torch.save({"code": InputError("not a tensor")}, tmp_path / "pickled.pth")
    with pytest.raises(InputError, match=r"pickled\.pth"):
        load_checkpoint(method._network[1], tmp_path / "pickled.pth")


def test_a_crop_keeps_only_the_concepts_in_its_box():
    images = planted(frozenset({Need.PIXELS})).test.select(np.arange(1)).pixels
    boxes = np.array([[[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.45], [0.5, 0.5, 1, 1]]])
    outcomes = [crop_to_concepts(images, np.ones((1, 3), bool), boxes, seed) for seed in range(9)]
    assert {tuple(shown[0]) for _, shown in outcomes} == {(True, True, False), (False, False, True)}
    assert outcomes[0][0].open(0).width == 16


@pytest.mark.parametrize("copies", [1, 8], ids=["more rows", "more dimensions"])
def test_probes_are_scikit_learns_regressions_on_each_concepts_own_rows(copies):
    problem = planted(frozenset({Need.IMAGE_EMBEDDINGS}))
    inputs, labels = np.tile(problem.data.train.embeddings, copies), problem.truth.copy()
    labels[:50, 0] = -1
    weight, _ = Probes(inputs, labels, SCHEMA, "cpu").fit(2.0)
    for columns, rows, concept in (
        (slice(0, 1), slice(50, None), 0),
        (slice(1, 4), slice(None), 1),
    ):
        theirs = LogisticRegression(C=2.0, tol=1e-8).fit(inputs[rows], labels[rows, concept])
        np.testing.assert_allclose(weight[:, columns], theirs.coef_.T, atol=0.02)


def test_the_sparse_head_solves_glm_sagas_problem():
    torch.manual_seed(0)
    problem = planted(frozenset({Need.IMAGE_EMBEDDINGS}))
    net = ElasticNet(3 * tensor(problem.data.train.embeddings), tensor(problem.data.labels), 3)
    ours, theirs = net.fista(0.02, net.start(), 2_000), net.glm_saga(0.02, 2_000)
    assert (
        net.objective(theirs, 0.02) * 0.98
        < net.objective(ours, 0.02)
        <= net.objective(theirs, 0.02) + 1e-4
    )
    assert (ours == 0).float().mean() > 0.4


def test_anec_heads_have_the_stated_number_of_concepts():
    data = planted(frozenset()).data
    heads = heads_by_sparsity(np.random.RandomState(0).randn(120, 80), data.labels, data)
    assert [metrics.effective_concepts(head.weight) for head in heads] == list(NEC_LEVELS)


def test_task_features_never_see_an_images_own_label():
    random = np.random.RandomState(0)
    points, labels = random.randn(200, 150) / 12, random.randint(2, size=200)
    predictor, left_out = TaskPredictor.fit(points, labels, 2)
    assert (predictor(points).argmax(axis=1) == labels).mean() > 0.7
    assert (left_out.argmax(axis=1) == labels).mean() < 0.6


def test_a_rare_concept_gets_a_lower_threshold():
    rare, even = f1_thresholds(np.random.RandomState(0).beta([1, 2], [12, 2], (5_000, 2)))
    assert rare < 0.25
    assert even == pytest.approx(0.5, abs=0.03)
