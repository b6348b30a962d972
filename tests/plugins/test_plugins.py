from pathlib import Path

import pandas as pd
import pytest
from support import KNN, OTHERS, ROOT, plugin, results, start, write_csv


def test_the_guides_examples_pass_the_contract_and_rank(cli, run, table):
    assert KNN.read_text() in (ROOT / "docs/plugins.md").read_text()
    for example, checks in ((KNN, 5), (OTHERS, 6)):
        code, printed = cli("check-plugin", example)
        assert code == 0 and printed.count("ok ") == checks, printed
    code, printed = run(
        "--dataset", OTHERS, "--method", KNN, "--acquisition", OTHERS, "--metric", OTHERS
    )
    last = results().iloc[-1]
    assert code == 0 and (last.dataset, last.method, last.labels) == (
        "quadrants",
        "knn/doubtful-images",
        200,
    )
    assert last.concept_accuracy > 0.65


@pytest.mark.parametrize(
    ("edit", "check"),
    [
        (("concept_probabilities=votes", "concept_probabilities=votes[:, 1:]"), "shapes"),
        (("concept_probabilities=votes", "concept_probabilities=3 * votes"), "shapes"),
        (("mean(axis=0)", "mean(axis=0) + np.random.default_rng().random()"), "same seed"),
        (
            ("return (weights", "return 1 / (self.truth == 1).any(0) * (weights"),
            "unseen categories",
        ),
        (("(self.truth == 1)", "self.truth"), "partly annotated"),
        (
            ("inputs.embeddings - self.centre", "inputs.embeddings - inputs.embeddings.mean(0)"),
            "no dependence",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_broken_rule_is_named_with_its_fix(cli, edit, check):
    Path("knn.py").write_text(KNN.read_text().replace(*edit))
    code, printed = cli("check-plugin", "knn.py")
    (line,) = (line for line in printed.splitlines() if line.startswith(f"FAIL knn: {check}"))
    assert code == 1 and "Fix: " in line


def test_a_broken_file_leaves_the_others_usable(run, table):
    broken = plugin("broken", "import no_such_module")
    code, printed = run("--dataset", table, "--method", broken, "--method", "prior")
    assert code == 1 and "broken.py, line 7: ModuleNotFoundError" in printed and len(results()) == 2
    assert run("--dataset", table, "--method", broken)[0] == 2


def test_entry_points_of_an_installed_package(table):
    Path("my_methods.py").write_text(KNN.read_text())
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    points = "[cbm_benchmark.methods]\nknn = my_methods:NearestNeighbours\nbad = missing:Thing\n"
    Path("mine-1.dist-info/entry_points.txt").write_text(points)
    assert "knn (from my_methods)" in start("list").communicate()[0]
    small = "--seeds=1", "--rounds=0", "--jobs=0", "--no-figures", "--costly-metrics=never"
    printed = start("run", "--dataset", table, *small).communicate()[0]
    assert "method bad: missing: ModuleNotFoundError" in printed and {"knn", "prior"} <= set(
        results().method
    )


def test_metrics_are_added_to_a_finished_run_without_its_data(cli, run, table):
    run("--dataset", table, "--method", "lp-budget")
    table.rename("moved")
    Path("metric.py").write_text(OTHERS.read_text())
    for expected in (lambda value: value > 0.7, lambda value: value < -0.7):
        assert cli("report", "results", "--metric", "metric.py", "--no-figures")[0] == 0
        assert (
            expected(results().concept_accuracy).all() and results().disentanglement.notna().any()
        )
        Path("metric.py").write_text(OTHERS.read_text().replace("return 1 - np", "return -1 + np"))


@pytest.fixture
def perfect(table, cli):
    """The template, filled with the truth, in another row order."""
    assert cli("score", "theirs.csv", "--dataset", table, "--template")[0] == 0
    truth = (
        pd.read_csv(table / "labels.csv")
        .set_index("image")
        .loc[pd.read_csv("theirs.csv").image[::-1]]
    )
    truth = pd.get_dummies(
        truth.drop(columns="split"), columns=["colour"], prefix_sep="=", dtype=int
    )
    assert set(truth.reset_index()) == set(pd.read_csv("theirs.csv"))
    return truth


def test_score_joins_by_image_id(cli, table, perfect):
    perfect.to_csv("theirs.csv", sep=";")
    code, printed = cli("score", "theirs.csv", "--dataset", table, "--budget", 50)
    assert code == 0 and "theirs (self-reported)" in printed
    assert results()[["f1_task", "f1_concept", "ecce_r", "budget"]].to_numpy().tolist() == [
        [1, 1, 0, 50]
    ]
    assert cli("score", "theirs.csv", "--dataset", table, "--template")[0] == 2


def test_score_never_guesses_logits_or_missing_rows(cli, table, perfect):
    (4 * perfect.drop(columns="label") - 2).to_csv("logits.csv")
    code, printed = cli("score", "logits.csv", "--dataset", table)
    assert code == 2 and "--values scores" in printed
    assert cli("score", "logits.csv", "--dataset", table, "--values", "scores")[0] == 0
    assert results().f1_concept[0] == 1 and results()[["ecce_r", "f1_task"]].isna().all(axis=None)
    write_csv("few.csv", [["image"], ["i7"], ["i7"], ["nobody"]])
    code, printed = cli("score", "few.csv", "--dataset", table)
    assert code == 2 and all(
        part in printed for part in ("second row", "no image 'nobody'", "89 test images")
    )
