"""The gate, on faults planted in a real method."""

import json
import shutil
from pathlib import Path

import pytest
from support import plugin

PREDICT = "def predict(self, inputs):\n    p = super().predict(inputs)\n    return replace(p, {})"
FAULTS = {
    "f1_concept at 100": PREDICT.format(
        "concept_probabilities=p.concept_probabilities[:, [1, 0, 3, 4, 2]]"
    ),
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


@pytest.fixture
def make(run, table):
    def make_run(out, body="pass", *more):
        method = plugin("mine", body, "VhCbmRandom", "vh_cbm")
        assert run("--dataset", table, "--method", method, "--seeds", 3, "--out", out, *more)[
            0
        ] in (0, 1)
        return out

    return make_run


def edit(out, change):
    for path in Path(out).glob("cells/*/record.json"):
        record = json.loads(path.read_text())
        change(record)
        path.write_text(json.dumps(record))


def test_an_unchanged_method_passes_against_a_run_and_a_snapshot(cli, make):
    cli("report", make("old"), "--snapshot", "reference.json")
    for old in ("old", "reference.json"):
        code, printed = cli("compare", old, make("new"))
        assert code == 0 and "passed" in printed and "20 values compared" in printed


@pytest.mark.parametrize(
    "symptom", FAULTS, ids=["shuffled columns", "doubled sigmoid", "ignored round"]
)
def test_planted_faults_trip_it(cli, make, symptom):
    code, printed = cli("compare", make("old"), make("new", FAULTS[symptom]))
    lines = [line for line in printed.replace("\\", "").splitlines() if symptom in line]
    assert code == 1 and "**regression**" in lines[0]


def test_missing_rows_nulls_and_empty_runs_fail(cli, make):
    make("old", "pass", "--method", "prior")
    Path("empty").mkdir()
    cases = {
        make("dropped"): "the row is absent",
        make("short", "pass", "--rounds", 0): "budget 100 is absent",
        make("fewer", "pass", "--seeds", 2): "seed 2 is absent",
        make("failed", "def fit(self, data): 1 / 0"): "failed: ZeroDivisionError",
        shutil.copytree("old", "null"): "new null",
        "empty": "Nothing was compared",
    }
    edit("null", lambda record: record["steps"][0]["metrics"]["ece1"].update(value=None))
    for new, message in cases.items():
        code, printed = cli("compare", "old", new)
        assert code == 1 and message in printed, new
    assert cli("compare", "empty", "empty")[0] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda record: record["dataset"].update(data_hash="other"), "differs in data"),
        (lambda record: record["dataset"].update(split_hash="other"), "differs in split"),
        (lambda record: record.update(metrics_version=99), "differs in metric version"),
        (lambda record: record.update(format_version=99), "later release"),
    ],
)
def test_incomparable_runs_exit_2(cli, make, change, cause):
    edit(shutil.copytree(make("old"), "new"), change)
    code, printed = cli("compare", "old", "new")
    assert code == 2 and cause in printed


def test_tolerance_leaks_and_timing(cli, make):
    def set_f1(*by_seed):
        return lambda record: record["steps"][-1]["metrics"]["f1_concept"].update(
            value=by_seed[record["seed"]]
        )

    def verdict(old, new):
        edit("old", set_f1(*old))
        edit("new", set_f1(*new))
        return cli("compare", "old", "new")

    shutil.copytree(make("old"), "new")
    assert verdict([0.8] * 3, [0.795] * 3)[0] == 0
    assert verdict([0.8] * 3, [0.77] * 3)[0] == 1
    assert verdict([0.77, 0.8, 0.83], [0.77] * 3)[0] == 0
    assert verdict([0.8] * 3, [0.5, 0.8, 0.9])[0] == 1
    edit("new", lambda record: record["steps"][0].update(fit_seconds=100))
    code, printed = verdict([0.8] * 3, [0.99] * 3)
    assert code == 0 and "1 possible leak, 1 slower" in printed
