"""The supervised baselines do what each is known for. `test_methods` holds them to the contract."""

from dataclasses import dataclass, replace
from functools import cache
from string import ascii_letters

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import logit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC
from support import results

from benchmark import metrics
from benchmark._checks.planted import SCHEMA, planted
from benchmark._plugins.registry import METHODS
from benchmark._protocol import fit_seeded
from benchmark.datasets import UNKNOWN, Concept, Schema
from benchmark.methods import Inputs, Need, TrainingData, restore_state, saved_state
from benchmark.methods._concepts.layout import ConceptLayout, concept_probabilities
from benchmark.methods._concepts.losses import concept_losses
from benchmark.methods._concepts.pseudo_labels import neighbour_labels
from benchmark.methods._neural.encoders import ImageEncoder
from benchmark.methods._neural.examples import Examples, Known
from benchmark.methods._solvers.probe import Probes
from benchmark.methods._solvers.svm import fit_svms
from benchmark.methods._training.scaling import unit_rows
from benchmark.methods._training.tensors import tensor
from benchmark.methods.sscbm import Sscbm

BASELINES = (
    *("cbm-independent", "cbm-joint", "cem", "intcem", "prob-cbm"),
    *("scbm", "pcbm", "pcbm-h", "sscbm"),
)


def fit(name, data, **settings):
    method = METHODS.resolve(name).load()
    return fit_seeded(method(method.Config(**settings)), data)


@dataclass(frozen=True)
class Problem:
    data: TrainingData
    test: Inputs
    concepts: np.ndarray
    labels: np.ndarray

    def task_f1(self, method, known=None):
        known = np.full_like(self.concepts, UNKNOWN) if known is None else known
        return metrics.task_f1(self.labels, method.intervene(self.test, known).argmax(axis=1))


@cache
def bits(noise, given=4, annotated=600, twins=False):
    """The class is the joint value of four binary factors. The first `given` are the concepts."""
    random = np.random.RandomState(0)
    factors = random.randint(2, size=(1_300, 4)).astype(np.int16)
    if twins:
        factors[:, 1] = factors[:, 0]
    directions = np.linalg.qr(random.randn(32, 4))[0].T
    embeddings = (factors @ directions + noise * random.randn(1_300, 32)).astype(np.float32)
    classes, labels = np.unique(factors, axis=0, return_inverse=True)
    labels = labels.ravel()  # NumPy 2.0.0 gives a column.
    splits = slice(600), slice(600, 700), slice(700, None)
    train, val, test = (Inputs(count=len(labels[s]), embeddings=embeddings[s]) for s in splits)
    annotations = factors[:600, :given].copy()
    annotations[annotated:] = UNKNOWN
    data = TrainingData(
        schema=Schema(tuple(Concept.binary(f"bit {n}") for n in range(given))),
        classes=tuple(map(str, classes)),
        train=train,
        labels=labels[:600],
        annotations=annotations,
        val=val,
        val_labels=labels[600:700],
        seed=0,
    )
    return Problem(data, test, factors[700:, :given], labels[700:])


@cache
def partly_annotated():
    """Binary and categorical concepts, with whole rows and single answers missing."""
    problem = planted(frozenset({Need.IMAGE_EMBEDDINGS}))
    annotations = problem.truth.copy()
    annotations[np.random.RandomState(0).rand(*annotations.shape) < 0.3] = UNKNOWN
    annotations[80:] = UNKNOWN
    data = replace(problem.data, annotations=annotations)
    return Problem(data, problem.test, problem.test_concepts, problem.test_labels)


def encoder_of(data):
    encoder = ImageEncoder(None, "cpu")
    encoder.fit(data)
    return encoder


def examples_of(data):
    return Examples.of(data, encoder_of(data))


@pytest.mark.parametrize("name", BASELINES)
def test_corrections_help_and_survive_saving(name):
    problem = bits(noise=0.5, annotated=200)
    method = fit(name, problem.data)
    predicted = method.predict(problem.test)
    nothing = np.full_like(problem.concepts, UNKNOWN)
    assert method.intervene(problem.test, nothing) == pytest.approx(
        predicted.task_probabilities, abs=1e-5
    )
    half = np.where(np.arange(4) < 2, problem.concepts, UNKNOWN)
    curve = [problem.task_f1(method, known) for known in (nothing, half, problem.concepts)]
    assert np.diff(curve).min() > 0.1, curve

    restored = type(method)()
    restore_state(restored, saved_state(method), problem.data.schema, problem.data.classes)
    assert (restored.intervene(problem.test, half) == method.intervene(problem.test, half)).all()
    assert (restored.predict(problem.test).concept_decisions == predicted.concept_decisions).all()
    has_vectors = name in ("cem", "intcem", "prob-cbm", "sscbm")
    assert (predicted.concept_vectors is not None) == has_vectors


@pytest.mark.parametrize("name", ["cem", "pcbm-h"])
def test_the_task_survives_with_half_the_concepts_withheld(name):
    whole, half = bits(noise=0.15), bits(noise=0.15, given=2)
    assert half.task_f1(fit(name, half.data)) > whole.task_f1(fit(name, whole.data)) - 0.05


@pytest.mark.parametrize("name", ["cbm-independent", "pcbm"])
def test_a_scalar_bottleneck_loses_the_task_with_half_the_concepts(name):
    half = bits(noise=0.15, given=2)
    assert half.task_f1(fit(name, half.data)) < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_prob_cbm_finds_a_rare_class_among_many_concepts(seed):
    random, schema = np.random.RandomState(0), Schema(tuple(map(Concept.binary, ascii_letters)))
    values = (random.rand(600, len(schema)) < 0.1).astype(np.int16)
    embeddings = np.float32(values + 0.3 * random.randn(*values.shape))
    inputs, labels = Inputs(count=600, embeddings=embeddings), values[:, 0].astype(np.int64)
    data = TrainingData(
        schema=schema,
        classes=("common", "rare"),
        train=inputs,
        labels=labels,
        annotations=values,
        val=inputs,
        val_labels=labels,
        seed=seed,
    )
    predicted = fit("prob-cbm", data).predict(inputs).task_probabilities
    assert metrics.task_f1(labels, predicted.argmax(axis=1)) > 0.8


def test_only_the_hybrid_declares_a_path_around_its_concepts():
    bypassing = [name for name in BASELINES if METHODS.resolve(name).load().bypasses_concepts]
    assert bypassing == ["pcbm-h"]


def test_randint_and_intcem_gain_more_from_corrections():
    problem = bits(noise=0.5)

    def gain(name, **settings):
        # Trained hard, as in the sources. A short training leaves no room to gain.
        long = {"min_steps": 400, "learning_rate": 0.02, "input_learning_rate": 0.03}
        method = fit(name, problem.data, concept_weight=5.0, **long, **settings)
        return problem.task_f1(method, problem.concepts) - problem.task_f1(method)

    without, randint, intcem = gain("cem", randint=0.0), gain("cem"), gain("intcem")
    assert without + 0.02 < randint <= intcem, (without, randint, intcem)


def test_joint_training_teaches_the_concepts_from_task_labels():
    problem = bits(noise=0.3, annotated=16)
    joint, independent = (
        metrics.concept_roc_auc(
            problem.concepts, fit(name, problem.data).predict(problem.test).concept_scores
        )
        for name in ("cbm-joint", "cbm-independent")
    )
    assert joint > independent + 0.03


def test_an_scbm_correction_moves_the_correlated_concept_alone():
    problem = bits(noise=0.7, twins=True)
    network = fit("scbm", problem.data).network
    means = torch.zeros(2, 4)
    known = Known.of(np.array([[0, -1, -1, -1], [1, -1, -1, -1]]), problem.data.schema, "cpu")
    with torch.no_grad():
        after_no, after_yes = network.sampled_logits(means, known).sigmoid().mean(dim=0)
    twin, *unrelated = (after_yes - after_no)[1:].abs()
    assert after_yes[1] > 0.7
    assert after_no[1] < 0.3
    assert max(unrelated) < twin / 3


def test_an_scbm_correction_is_the_conditional_normal():
    data = bits(noise=0.5).data
    config = METHODS.resolve("scbm").load().Config(prediction_samples=4_000)
    torch.manual_seed(0)
    network = METHODS.resolve("scbm").load().network_type(encoder_of(data), data.schema, 16, config)
    network.requires_grad_(False).triangle.normal_()
    covariance = network.factor() @ network.factor().T
    known = Known.of(np.array([[1, -1, -1, -1]]), data.schema, "cpu")
    draws = network.sampled_logits(torch.zeros(1, 4), known)[:, 0]
    slopes = covariance[0] / covariance[0, 0]
    # One corrected logit moves to the edge of its 99% interval.
    assert draws.mean(dim=0) == pytest.approx(2.576 * covariance[0, 0].sqrt() * slopes, abs=0.01)
    assert draws.T.cov() == pytest.approx(covariance - slopes.outer(covariance[0]), abs=0.2)


@pytest.mark.parametrize("name", ["cem", "intcem", "prob-cbm", "sscbm"])
def test_training_never_reads_a_value_that_is_not_annotated(name, monkeypatch):
    problem = partly_annotated()
    usual = fit(name, problem.data, min_steps=10).predict(problem.test)
    of = Known.of

    def with_ones_in_the_gaps(annotations, schema, device):
        known = of(annotations, schema, device)
        return Known(known.values + 1 - known.concepts[:, schema.owners], known.concepts)

    monkeypatch.setattr(Known, "of", with_ones_in_the_gaps)
    filled = fit(name, problem.data, min_steps=10).predict(problem.test)
    assert filled.task_probabilities == pytest.approx(usual.task_probabilities, abs=1e-3)


def test_sscbm_is_unmoved_by_scrambled_hidden_labels(run, table, monkeypatch):
    given, original_fit = [], Sscbm.fit

    def noting_fit(self, data):
        given.append(data.annotations)
        original_fit(self, data)

    def brier(out):
        code, printed = run("--dataset", table, "--method", "sscbm", "--budgets", 40, "--out", out)
        assert code == 0, printed
        return results(out).brier.item()

    def scramble(rows):
        sheet, concepts = pd.read_csv(table / "labels.csv"), ["striped", "round", "colour"]
        rows = np.flatnonzero(sheet.split == "train")[rows]
        for concept in concepts:
            sheet.loc[rows, concept] = np.roll(sheet.loc[rows, concept], 1)
        sheet.to_csv(table / "labels.csv", index=False)

    monkeypatch.setattr(Sscbm, "fit", noting_fit)
    usual = brier("usual")
    is_hidden = (given[0] == UNKNOWN).all(axis=1)
    scramble(is_hidden)
    assert brier("hidden") == usual
    scramble(~is_hidden)
    assert brier("paid") > usual


def test_pseudo_labels_are_the_weighted_means_of_the_annotated_neighbours():
    data = partly_annotated().data
    examples = examples_of(data)
    guessed = neighbour_labels(examples.points, data.annotations, SCHEMA, 3)
    for concept, columns in enumerate(SCHEMA.slices):
        has_it = data.annotations[:, concept] != UNKNOWN
        neighbours = KNeighborsRegressor(3, weights="distance", metric="cosine")
        neighbours.fit(examples.points[has_it], examples.known.values[has_it, columns])
        expected = neighbours.predict(examples.points[~has_it])
        assert guessed[~has_it, columns].numpy() == pytest.approx(expected, abs=1e-3)
        assert guessed[has_it, columns].isnan().all()


def test_the_svms_are_scikit_learns():
    examples = examples_of(bits(noise=0.7).data)
    data = examples.data
    svms = fit_svms(examples.points.numpy(), data.annotations, data.schema, "cpu", data.seed)
    # Our margin is 2, and our loss is half scikit-learn's at equal planes.
    reference = LinearSVC(C=svms.c / 8, intercept_scaling=10)
    reference.fit(examples.points, examples.data.annotations[:, 0])
    assert svms.weight[:, 0] == pytest.approx(2 * reference.coef_[0], abs=0.05)


def test_probes_converge_on_separable_concepts():
    random = np.random.RandomState(0)
    points = unit_rows(random.randn(60, 100)).astype(np.float32)
    values = (random.rand(60, 20) < np.geomspace(0.03, 0.5, 20)).astype(np.int16)
    schema = Schema(tuple(Concept.binary(f"c{n}") for n in range(20)))
    weight, bias = Probes(points, values, schema, "cpu").fit(1e4)
    errors = concept_probabilities(points @ weight + bias, schema) - values
    gradient = (points - points.mean(axis=0)).T @ errors + weight / 1e4
    assert np.linalg.norm(gradient) < 0.1 * np.linalg.norm(weight / 1e4)


def test_the_layout_is_a_sigmoid_or_a_softmax_for_each_concept():
    torch.manual_seed(0)
    layout, logits = ConceptLayout(SCHEMA), 2 * torch.randn(50, SCHEMA.width)
    targets = tensor(SCHEMA.activations(partly_annotated().concepts[:50]))
    expected = concept_probabilities(logits.numpy(), SCHEMA)
    assert layout.probabilities(logits).numpy() == pytest.approx(expected, abs=1e-6)
    assert layout.log_odds(logits).numpy() == pytest.approx(logit(expected), abs=1e-2)
    losses = layout.totals(concept_losses(logits, targets, SCHEMA))
    assert layout.log_losses(logits, targets) == pytest.approx(losses, abs=1e-5)

    draws = layout.sample(tensor(expected[:1]), torch.rand(20_000, len(SCHEMA)))
    assert draws.mean(dim=0).numpy() == pytest.approx(expected[0], abs=0.015)
    assert (draws[:, SCHEMA.slices[1]].sum(dim=1) == 1).all()


def test_every_batch_has_annotated_images_however_few_there_are():
    examples = examples_of(bits(noise=0.5, annotated=10).data)
    batches = list(examples.batches(steps=20, any_rows=30, annotated_rows=5))
    assert all(batch.known.concepts[batch.annotated].sum() == 5 * 4 for batch in batches)
    assert len(torch.cat([batch.rows[:30] for batch in batches]).unique()) == 600
