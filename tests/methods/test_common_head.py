"""The common head and the common decision rules, on uncertain concepts and unbalanced classes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support import results

import benchmark
from benchmark._checks.planted import planted
from benchmark._plugins import METHODS
from benchmark._protocol import fit_seeded
from benchmark.datasets import UNKNOWN, Concept, ConceptDataset, Schema
from benchmark.methods import Need
from benchmark.methods._heads.common import Bottlenecks
from benchmark.methods._heads.imputation import ScoreImputer
from benchmark.methods._solvers.probe import Probes
from benchmark.metrics import task_f1

SCALAR = ["lp-budget", "lp-class", "vh-cbm-random", "vh-cbm-focus", "kernel-ridge", "cbm-joint"]
SCHEMA = Schema(tuple(Concept.binary(f"c{n}") for n in range(12)))
SIZES = {"train": 900, "val": 300, "test": 4_000}


@pytest.fixture(scope="module")
def unbalanced():
    random, count = np.random.RandomState(0), sum(SIZES.values())
    labels = random.choice(5, count, p=[0.6, 0.22, 0.09, 0.05, 0.04])
    concepts = (random.rand(count, 12) < random.uniform(0.1, 0.6, (5, 12))[labels]).astype(np.int16)
    signal = random.randn(5, 64)[labels] + concepts @ random.randn(12, 64)
    return ConceptDataset(
        name="unbalanced",
        schema=SCHEMA,
        classes=tuple("abcde"),
        ids=tuple(map(str, range(count))),
        labels=labels,
        concepts=concepts,
        split=np.repeat(list(SIZES), list(SIZES.values())),
        embeddings=(random.randn(count, 64) + 0.25 * signal).astype(np.float32),
    )


@pytest.fixture(scope="module")
def out(unbalanced, tmp_path_factory):
    root = tmp_path_factory.mktemp("unbalanced")
    options = {"seeds": 1, "budgets": [600], "jobs": 0, "figures": False, "cache_dir": root}
    options |= {"datasets": [unbalanced], "out": root / "out"}
    benchmark.run(methods=[*SCALAR, "true-concepts"], **options)
    changed = {"lp-budget": {"thresholds": True}, "vh-cbm-random": {"head": "paper"}}
    benchmark.run(methods=list(changed), config=changed, **options)
    return root / "out"


@pytest.fixture(scope="module")
def scores(out):
    table = results(out)
    return table.set_index(table.row.str.rpartition(",")[0])


@pytest.mark.parametrize("name", SCALAR)
def test_corrections_reach_the_true_concepts_without_a_dip(out, scores, name):
    own = scores.loc[name]
    assert own.intervention_none == own.f1_task
    assert own.intervention_full == pytest.approx(scores.f1_task["true-concepts"], abs=0.025)
    curves = pd.read_csv(out / "interventions.csv").query("row == @own.row and policy == 'random'")
    assert curves.f1_task.min() > min(own.intervention_none, own.intervention_full) - 0.015


def test_the_task_and_its_uncorrected_point_have_one_interval(out):
    first, second = (pd.read_csv(out / f"tables/{n}.csv") for n in ("leaderboard", "interventions"))
    assert list(first.f1_task_low) == pytest.approx(list(second.intervention_none_low))


def test_rare_classes_are_predicted(scores):
    assert (scores.f1_task - scores.f1_task_most_probable).mean() > 0.03
    assert scores.f1_task["vh-cbm-focus"] > scores.f1_task["lp-budget"] - 0.04


def test_a_methods_own_thresholds_do_not_move_the_headline(scores):
    plain, own = scores.loc["lp-budget"], scores.loc["lp-budget (thresholds=true)"]
    assert plain.f1_concept == own.f1_concept
    assert plain.f1_own == plain.f1_most_probable != own.f1_own


def test_the_papers_head_is_a_row_of_its_own_with_the_same_concepts(scores):
    common, paper = scores.loc["vh-cbm-random"], scores.loc["vh-cbm-random (head=paper)"]
    assert paper.f1_concept == common.f1_concept
    assert paper.intervention_full != common.intervention_full


def test_a_saved_model_labels_by_the_same_rule(unbalanced, tmp_path):
    rows = unbalanced.split != "test"
    table = pd.DataFrame(unbalanced.concepts[rows], columns=[c.name for c in SCHEMA.concepts])
    table = table.assign(
        image=np.flatnonzero(rows), label=np.array(unbalanced.classes)[unbalanced.labels[rows]]
    )
    table.to_csv(tmp_path / "labels.csv", index=False)
    np.save(tmp_path / "embeddings.npy", unbalanced.embeddings[rows])
    benchmark.fit(tmp_path).save("model")
    predicted = benchmark.load_model("model").predict(unbalanced.embeddings[~rows])
    truth = np.array(unbalanced.classes)[unbalanced.labels[~rows]]
    is_likeliest = predicted.label_probability >= predicted.runner_up_probability
    likeliest = predicted.label.where(is_likeliest, predicted.runner_up)
    assert set(predicted.label) == set(unbalanced.classes)
    assert task_f1(truth, predicted.label) > task_f1(truth, likeliest) + 0.02


def test_the_score_of_a_corrected_concept_is_never_read():
    problem = planted(frozenset({Need.IMAGE_EMBEDDINGS}))
    method = METHODS.resolve("lp-budget").load()()
    fit_seeded(method, replace(problem.data, annotations=problem.truth))
    predicted = method.predict(problem.test).as_arrays()
    known = np.where([True, False, True], problem.test_concepts, UNKNOWN)
    is_corrected = known[:, problem.data.schema.owners] != UNKNOWN
    plain = predicted.concept_scores, predicted.concept_probabilities
    spoilt = (np.where(is_corrected, 0.9, each) for each in plain)
    first, second = (
        method.common_head.probabilities(method.head, Bottlenecks(*each), known)
        for each in (plain, spoilt)
    )
    np.testing.assert_allclose(first, second, atol=1e-5)
    untouched = method.intervene(problem.test, np.full_like(known, UNKNOWN))
    np.testing.assert_array_equal(untouched, predicted.task_probabilities)


def test_a_missing_score_gets_its_regression_on_the_others():
    random = np.random.RandomState(0)
    scores = (random.randn(5_000, 4) @ (np.eye(4) + 0.5) + 3).astype(np.float32)
    imputed = ScoreImputer.fit(scores)(scores, np.tile([True, True, False, False], (5_000, 1)))
    others = np.column_stack([scores[:, 2:], np.ones(5_000)])
    expected = others @ np.linalg.lstsq(others, scores[:, :2])[0]
    np.testing.assert_allclose(imputed[:, :2], expected, atol=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_the_probes_converge_where_the_class_nearly_decides_a_concept(seed):
    random = np.random.RandomState(seed)
    labels = random.choice(5, 340, p=[0.12, 0.3, 0.12, 0.13, 0.33])
    points = random.randn(340, 384) + 0.4 * random.randn(5, 384)[labels]
    points = np.hstack(
        [points / np.linalg.norm(points, axis=1, keepdims=True), 2 * np.eye(5)[labels]]
    )
    concepts = (np.eye(5)[labels][:, np.arange(12) % 5] + (random.rand(340, 12) < 0.01) > 0).astype(
        np.int16
    )
    weight, bias = Probes(points.astype(np.float32), concepts, SCHEMA, "cpu").fit(1.0)
    for column in range(12):
        exact = LogisticRegression(C=1.0).fit(points, concepts[:, column]).decision_function(points)
        np.testing.assert_allclose(points @ weight[:, column] + bias[column], exact, atol=0.35)


def test_a_loss_that_is_not_finite_raises():
    points = np.random.RandomState(0).randn(50, 4).astype(np.float32)
    probes = Probes(points, (points[:, np.arange(12) % 4] > 0).astype(np.int16), SCHEMA, "cpu")
    with pytest.raises(FloatingPointError, match="not finite"):
        probes.fit(float("nan"))
