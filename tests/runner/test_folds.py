"""`run --folds`, the task's own metrics, and predictions as a table."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from support import results

import benchmark
from benchmark import metrics
from benchmark._results import read_records
from benchmark.datasets import load_table, with_folds
from benchmark.methods.linear_probe import LpBudget


def edit(table, **columns):
    frame = pd.read_csv(table / "labels.csv").assign(**columns)
    frame.to_csv(table / "labels.csv", index=False)
    return frame


def test_each_image_is_predicted_once_by_a_fit_that_never_saw_its_group(table):
    edit(table, group=np.arange(300) // 3, split=["train"] * 240 + ["test"] * 60)
    dataset = load_table(table, Path("cache"))
    row_of = {row.tobytes(): n for n, row in enumerate(dataset.embeddings.astype(np.float32))}
    seen = []

    class Spy(LpBudget):
        name = "spy"

        def fit(self, data):
            given = np.vstack([data.train.embeddings, data.val.embeddings])
            seen.append(({row_of[row.tobytes()] // 3 for row in given}, len(data.annotated_rows)))
            super().fit(data)

    options = {"seeds": 1, "jobs": 0, "figures": False, "costly_metrics": "never"}
    frame = benchmark.run(datasets=dataset, methods=Spy, folds=3, budgets="30,all", **options)
    unseen = [set(range(100)) - groups for groups, _ in seen[::2]]
    assert sorted(group for fold in unseen for group in fold) == list(range(100))
    assert [count for _, count in seen] == frame.budget.tolist() * 3
    assert frame.labels.tolist() == (3 * frame.budget).tolist()
    assert frame.variant.tolist() == ["3 folds"] * 2


def test_drawn_folds_are_stratified_and_keep_copies_together(table):
    dataset = load_table(table, Path("cache"))
    embeddings = np.array(dataset.embeddings)
    embeddings[1:20] = embeddings[0]
    folded = with_folds(replace(dataset, embeddings=embeddings), 5, Path("cache"))
    assert len(set(folded.folds[:20])) == 1
    counts = pd.crosstab(folded.folds, folded.labels)
    assert ((counts / counts.sum() - 0.2).abs() < 0.02).all(axis=None)


def test_the_row_is_that_of_the_pooled_predictions(table, run, cli):
    folds = edit(table, fold=np.arange(300) % 4).set_index("image").fold
    flags = ("--dataset", table, "--folds=4", "--positive=Apple", "--costly-metrics=last")
    methods = ("--method=lp-budget", "--method=black-box", "--method=lp-all")
    assert run(*flags, *methods)[0] == 0
    assert cli("report", "results", "--predictions=p.csv", "--row=lp-budget")[0] == 0
    p = pd.read_csv("p.csv").set_index("image")
    assert p.fold.equals(folds)
    row = results().query("method == 'lp-budget' and budget == 100").iloc[0]
    is_apple, chance = p.true == "apple", p["class_probability:apple"]
    expected = {
        "accuracy_task": sk.accuracy_score(p.true, p.label),
        "balanced_accuracy_task": sk.balanced_accuracy_score(p.true, p.label),
        "f1_task": sk.f1_score(p.true, p.label, average="macro"),
        "roc_auc_task": sk.roc_auc_score(is_apple, chance),
        "sensitivity": sk.recall_score(p.true, p.label, pos_label="apple"),
        "specificity": sk.recall_score(p.true, p.label, pos_label="other"),
        "brier_task": 2 * sk.brier_score_loss(is_apple, chance),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)
    assert row.roc_auc_task > 0.85
    assert row.intervention_full > 0.97
    assert row.intervention_none == pytest.approx(row.f1_task)
    confusion = pd.read_csv("results/confusion.csv").query("method == 'lp-budget'")
    assert confusion.images.tolist() == sk.confusion_matrix(p.true, p.label).ravel().tolist()
    assert results().query("method == 'black-box'").sensitivity.notna().all()
    assert len(pd.read_csv("results/differences.csv").query("metric == 'roc_auc_task'")) == 3


def test_intervals_resample_groups(table, run):
    """Ten copies of each of 30 images tell no more than the 30."""
    frame = pd.read_csv(table / "labels.csv").drop(columns="split").iloc[np.arange(300) // 10]
    frame.assign(image=range(300), group=np.arange(300) // 10).to_csv(
        table / "labels.csv", index=False
    )
    embeddings = np.load(table / "embeddings.npy")
    np.save(table / "embeddings.npy", embeddings[np.arange(300) // 10] + embeddings / 20)
    assert run("--dataset", table, "--method=black-box", "--folds=3")[0] == 0
    score = read_records([Path("results")])[0].steps[0].metrics["accuracy_task"]
    by_group = np.sqrt(score.value * (1 - score.value) / 30)
    assert np.std(score.resampled) == pytest.approx(by_group, rel=0.25)


@pytest.mark.parametrize(
    ("columns", "flags", "cause"),
    [
        ({"fold": np.arange(300) % 4}, [], "give --folds 4"),
        ({"fold": ["", *np.arange(299) % 3]}, [], "no fold is given for i0"),
        (
            {
                "fold": np.arange(300) % 3,
                "group": np.arange(300) // 10 * 3 + np.tile([0] * 6 + [1] + [2] * 3, 30),
            },
            [],
            "lies in the folds",
        ),
        ({}, ["--validation"], "none is left to choose settings on"),
        ({}, ["--positive=pear"], "has no 'pear'"),
    ],
)
def test_folds_that_would_mislead_are_refused(table, run, columns, flags, cause):
    edit(table, **columns)
    code, printed = run("--dataset", table, "--method=prior", "--folds=3", *flags)
    assert (code, cause in printed) == (2, True), printed


def test_a_small_test_split_points_to_folds(table, run):
    assert "run --folds 5" in run("--dataset", table, "--method=prior")[1]
    run("--dataset", table, "--method=prior", "--folds=2", "--out=folded")
    assert "--folds 5" not in json.dumps(json.loads(Path("folded/run.json").read_text())["health"])


def test_abstaining_helps_only_a_model_that_knows_when_it_is_wrong():
    labels = np.arange(100) % 2
    is_right = np.arange(100) >= 20

    def selective(confidence):
        chance = np.where(is_right == labels, confidence, 1 - confidence)
        scores = metrics.evaluate(labels, labels, labels, chance)
        return scores["selective_accuracy"].value

    knowing = np.mean([min(1, 0.8 / share) for share in np.arange(1, 21) / 20])
    assert selective(np.where(is_right, 0.9, 0.6)) == pytest.approx(knowing)
    assert selective(np.full(100, 0.75)) == pytest.approx(0.8)
    assert selective(np.where(is_right, 0.6, 0.9)) < 0.55


def test_one_call_scores_arrays_with_intervals_that_cover():
    random, covered = np.random.RandomState(0), []
    for _ in range(60):
        truth = random.rand(120, 2) < 0.5
        chances = np.where(truth ^ (random.rand(120, 2) < 0.2), 0.8, 0.2)
        accuracy = metrics.evaluate(truth, chances)["accuracy_concept"]
        covered.append(accuracy.low <= 0.8 <= accuracy.high)
    assert 0.85 < np.mean(covered) < 1
    assert "f1_task" not in metrics.evaluate(truth, chances)
    with pytest.raises(ValueError, match="numbers of task_probabilities' columns"):
        metrics.evaluate(truth, chances, ["cat"] * 120, chances[:, 0])
