"""The gate, on planted faults."""

import json
import shutil
from pathlib import Path

import pytest
from made_up import cells, save, truth
from support import ROOT, plugin

PREDICT = "def predict(self, inputs):\n    p = super().predict(inputs)\n    return replace(p, {})"
FAULTS = {
    "ecce_r at 100": PREDICT.format(
        "concept_probabilities=1 / (1 + np.exp(-p.concept_probabilities))"
    ),
    "brier at 100": (
        "def fit(self, data):\n"
        "    labels = data.annotations.copy()\n"
        "    labels[data.annotated_rows[40:]] = -1\n"
        "    super().fit(replace(data, annotations=labels))"
    ),
}


def test_a_real_method_passes_a_rerun_and_fails_with_a_fault(cli, run, table):
    def make(out, body="pass"):
        method = plugin("mine", body, "VhCbmRandom", "vh_cbm")
        assert run("--dataset", table, "--method", method, "--seeds", 3, "--out", out)[0] == 0
        return out

    cli("report", make("old"), "--snapshot", "reference.json")
    make("again")
    for old in ("old", "reference.json"):
        code, printed = cli("compare", old, "again", "--floor", 1e-4)
        assert code == 0
        assert "no change beyond tolerance" in printed
    for number, (symptom, fault) in enumerate(FAULTS.items()):
        code, printed = cli("compare", "reference.json", make(f"fault{number}", fault))
        lines = [line for line in printed.replace("\\", "").splitlines() if symptom in line]
        assert code == 1
        assert "**regression**" in lines[0]


def stuck(step):
    step["concept_scores"][:, 57] = -1


def swapped(step):
    step["concept_scores"][:, [3, 90]] = step["concept_scores"][:, [90, 3]]


def test_it_names_the_concepts_that_broke(cli):
    def make(out, edit=None):
        return save(out, cells("mine", 2, seeds=2, budgets=(100,), test=truth(112), edit=edit))

    cli("report", make("old"), "--snapshot", "old.json")
    for edit, culprits in ((stuck, {"57"}), (swapped, {"3", "90"})):
        code, printed = cli("compare", "old.json", make(edit.__name__, edit))
        named = printed.partition("Concepts that fell in toy, mine, net: ")[2].partition(".")[0]
        assert code == 1
        assert set(named.replace("concept-", "").split(" and ")) == culprits


def edit(out, change):
    for path in Path(out).glob("cells/*/record.json"):
        record = json.loads(path.read_text("utf-8"))
        change(record)
        path.write_text(json.dumps(record))


def test_missing_rows_nulls_and_empty_runs_fail(cli):
    mine, other = cells("mine"), cells("other")
    failed = [record.model_copy(update={"steps": [], "error": "Boom"}) for record in mine]
    save("old", mine, other)
    Path("empty").mkdir()
    cases = {
        save("dropped", mine): "the row is absent",
        save("short", cells("mine", budgets=(40,)), other): "budget 100 is absent",
        save("fewer", mine[:2], other): "seed 2 is absent",
        save("failed", failed, other): "failed: Boom",
        save("null", mine, other): "new null",
        "empty": "Nothing was compared",
    }
    edit("null", lambda record: record["steps"][0]["metrics"]["ece1"].update(value=None))
    for new, message in cases.items():
        code, printed = cli("compare", "old", new)
        assert code == 1, new
        assert message in printed, new
    assert cli("compare", "empty", "empty")[0] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda record: record["dataset"].update(data_hash="other"), "differs in the data"),
        (lambda record: record["dataset"].update(split_hash="other"), "differs in the images' ids"),
        (lambda record: record.update(metrics_version=99), "differs in the metrics' version"),
        (lambda record: record.update(format_version=99), "later release"),
    ],
)
def test_incomparable_runs_exit_2(cli, change, cause):
    edit(shutil.copytree(save("old", cells("mine", seeds=1)), "new"), change)
    code, printed = cli("compare", "old", "new")
    assert code == 2
    assert cause in printed


def test_a_swapped_model_fails_and_new_weights_are_flagged(cli):
    def make(name, revision):
        models = {"cnn": {"name": name, "revision": revision}}
        return save(name + revision, cells("lf-cbm", seeds=1, models=models))

    cli("report", make("resnet", "1"), "--snapshot", "old.json")
    code, printed = cli("compare", "old.json", make("my-cnn", "1"))
    assert code == 1
    assert "cnn: resnet became my-cnn" in printed
    code, printed = cli("compare", "old.json", make("resnet", "2"))
    assert code == 0
    assert "1 other weights" in printed


def test_variants_are_matched_by_their_settings(cli):
    def rows(code):
        return [cells("knn", k, changed={"k": k}, sources={"method knn": code}) for k in (0.5, 2)]

    code, printed = cli("compare", save("old", *rows("before")), save("new", *rows("after")[::-1]))
    assert code == 0
    assert "no change" in printed
    code, printed = cli("compare", "old", save("part", rows("after")[1]))
    assert code == 1
    assert "1 missing." in printed
    assert "k=0.5" in printed


def test_tolerance_leaks_and_timing(cli):
    def set_f1(*by_seed):
        return lambda record: record["steps"][-1]["metrics"]["f1_concept"].update(
            value=by_seed[record["seed"]]
        )

    def verdict(old, new):
        edit("old", set_f1(*old))
        edit("new", set_f1(*new))
        return cli("compare", "old", "new")

    shutil.copytree(save("old", cells("mine")), "new")
    assert verdict([0.8] * 3, [0.795] * 3)[0] == 0
    assert verdict([0.8] * 3, [0.77] * 3)[0] == 1
    assert verdict([0.77, 0.8, 0.83], [0.77] * 3)[0] == 0
    assert verdict([0.77, 0.8, 0.83], [0.75, 0.781, 0.809])[0] == 1, "every seed fell alike"
    assert verdict([0.8] * 3, [0.5, 0.8, 0.9])[0] == 1, "scatter must not widen the gate"
    edit("new", lambda record: record["steps"][0].update(fit_seconds=100))
    code, printed = verdict([0.8] * 3, [0.99] * 3)
    assert code == 0
    assert "Besides: 1 slower" in printed


def test_a_snapshot_of_format_1_still_gates(cli):
    stored = ROOT / "tests/stored/1"
    code, printed = cli("compare", stored / "snapshot.json", shutil.copytree(stored / "run", "new"))
    assert code == 0
    assert "Single concepts were not checked" in printed
    edit("new", lambda record: record["steps"][0]["metrics"]["f1_task"].update(value=0.1))
    assert cli("compare", stored / "snapshot.json", "new")[0] == 1
