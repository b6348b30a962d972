"""`score`: predictions from another framework."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import results, write_csv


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
    assert code == 0
    assert "theirs (self-reported)" in printed
    assert results()[["f1_task", "f1_concept", "ecce_r", "budget"]].to_numpy().tolist() == [
        [1, 1, 0, 50]
    ]
    assert cli("score", "theirs.csv", "--dataset", table, "--template")[0] == 2


def test_score_never_guesses_logits_or_missing_rows(cli, table, perfect):
    (4 * perfect.drop(columns="label") - 2).to_csv("logits.csv")
    code, printed = cli("score", "logits.csv", "--dataset", table)
    assert code == 2
    assert "--values scores" in printed
    assert cli("score", "logits.csv", "--dataset", table, "--values", "scores")[0] == 0
    assert results().f1_concept[0] == 1
    assert results()[["ecce_r", "f1_task"]].isna().all(axis=None)
    write_csv("few.csv", [["image"], ["i7"], ["i7"], ["nobody"]])
    code, printed = cli("score", "few.csv", "--dataset", table)
    assert code == 2
    assert all(part in printed for part in ("second row", "no image 'nobody'", "89 test images"))


def test_probabilities_are_not_taken_for_logits(cli, table, perfect):
    scores = perfect.drop(columns="label")
    (0.1 + 0.8 * scores).to_csv("theirs.csv")
    code, printed = cli("score", "theirs.csv", "--dataset", table, "--values=scores")
    assert code == 2
    assert "every value is between 0 and 1" in printed
    (10 + 80 * scores).assign(remark="x").to_csv("theirs.csv")
    code, printed = cli("score", "theirs.csv", "--dataset", table, "--values=scores")
    assert code == 0
    assert "subtract your threshold" in printed
    assert "not used: remark" in printed


def test_budgets_of_one_name_are_one_row_and_own_files_stay(cli, table, perfect):
    perfect.to_csv("theirs.csv")
    codes = [cli("score", "theirs.csv", "--dataset", table, "--budget", n)[0] for n in (5, 9, 999)]
    assert codes == [0, 0, 2]
    assert sorted(results().budget) == [5, 9]
    assert results().row.nunique() == 1
    perfect.to_csv("results.csv")
    before = Path("results.csv").read_bytes()
    assert cli("score", "results.csv", "--dataset", table, "--out=.")[0] == 2
    assert Path("results.csv").read_bytes() == before


@pytest.mark.parametrize("values", ["probabilities", "scores"])
def test_a_binary_concept_may_have_a_column_for_each_value(cli, table, perfect, values):
    both = perfect.drop(columns=["label", "round"])
    both = both.assign(**{"Round=no": 1 - perfect["round"], "round=YES": perfect["round"]})
    if values == "scores":
        both = 4 * both - 2
        both[["Round=no", "round=YES"]] += 9  # A softmax ignores it.
    (both * 1.0000001).to_csv("theirs.csv")
    code, printed = cli("score", "theirs.csv", "--dataset", table, "--values", values)
    assert code == 0
    assert "not used" not in printed
    assert results().f1_concept[0] == 1


def test_rounds_hold_the_answers_that_a_run_gives(cli, run, table):
    Path("spy.py").write_text(
        "import numpy as np\n"
        "from benchmark.methods.linear_probe import LpBudget\n"
        "class Spy(LpBudget):\n"
        "    name = 'spy'\n"
        "    def fit(self, data):\n"
        "        rows = data.annotated_rows\n"
        "        np.save(f'{data.seed}-{len(rows)}.npy', np.c_[rows, data.annotations[rows]])\n"
        "        super().fit(data)\n"
    )
    assert run("--dataset", table, "--method", "spy.py", "--seeds", 2)[0] == 0
    assert cli("rounds", "--dataset", table, "--out", "rounds", "--seeds", 2)[0] == 0
    images = pd.read_csv("rounds/images.csv")
    assert images.label.isna().equals(images.split == "test")
    train = pd.Index(images.image[images.split == "train"])
    for seed, budget in ((0, 40), (1, 100)):
        given = pd.read_csv(f"rounds/seed-{seed}/budget-{budget}.csv")
        given = given.set_index(train.get_indexer(given.image)).sort_index()
        seen = np.load(f"{seed}-{budget}.npy")
        assert given.index.tolist() == seen[:, 0].tolist()
        assert (given.striped == "yes").tolist() == (seen[:, 1] == 1).tolist()
    assert set(pd.read_csv("rounds/predictions.csv").image) == {*images.image[images.label.isna()]}
    code, printed = cli("rounds", "--dataset", table, "--out", "rounds")
    assert (code, "exists already" in printed) == (2, True)
