"""A results folder has one current set-up for each name. Nothing stale is ranked or compared."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import KNN, OTHERS, WEIGHTED_ENCODER, edit, reader, results, write_photos


def folders(place="cells"):
    return sorted(path.name for path in Path("results", place).glob("*"))


def gate(cli):
    return cli("compare", "reference.json", "results")


def keep_reference(cli):
    assert cli("report", "results", "--snapshot", "reference.json")[0] == 0
    assert gate(cli)[0] == 0


def test_other_weights_of_an_encoder_fail_the_gate_and_take_all_its_rows_along(cli, run):
    write_photos(Path("photos"), count=60)
    Path("encoder.py").write_text(WEIGHTED_ENCODER)
    np.save("weights.npy", np.eye(48))
    arguments = "--dataset=photos", "--method=black-box", "--backbone=encoder.py"
    run(*arguments, "--seeds=2")
    run(*arguments, "--max-images=50")
    keep_reference(cli)
    np.save("weights.npy", np.zeros((48, 48)))
    assert "2 cells of black-box were moved to" in run(*arguments)[1]
    code, printed = gate(cli)
    assert code == 1
    assert "**regression** | photos, black-box" in " ".join(printed.split())
    assert results().query("variant.isna()").f1_task.tolist() == [pytest.approx(0.4, abs=0.1)]


@pytest.mark.parametrize("named", ["weights/w.npy", "weights"])
@pytest.mark.parametrize("declared", ["files = ()", ""])
def test_a_changed_file_or_folder_that_a_setting_names_fails_the_gate(
    cli, run, table, named, declared
):
    path = "pathlib.Path(self.config.source)"
    method = reader(f"{path} / 'w.npy' if {path}.is_dir() else {path}", declared)
    arguments = "--dataset", table, "--method", method, "--set", f"reader.source={named}"
    run(*arguments)
    keep_reference(cli)
    np.save("weights/w.npy", np.zeros(60))
    run(*arguments)
    assert results().roc_auc_concept.tolist() == [0.5, 0.5]
    assert gate(cli)[0] == 1


@pytest.mark.parametrize("declared", ["", "files = ['weights']", "files = ['weights/w.npy']"])
def test_a_file_that_a_plugin_reads_counts_for_every_seed(run, table, declared):
    arguments = "--dataset", table, "--method", reader("f'{HERE}/weights/w.npy'", declared)
    run(*arguments, "--seeds=2")
    printed = run(*arguments)[1]
    assert ("1 of them already" in printed) == bool(declared)
    assert printed.count("or else write: files = ()") == (not declared)
    assert results().seed.nunique() == 2
    assert results().roc_auc_concept.min() > 0.7
    np.save("weights/w.npy", np.zeros(60))
    run(*arguments)
    assert results().roc_auc_concept.tolist() == [0.5, 0.5]


def test_a_refit_that_fails_leaves_no_earlier_score(run, table):
    arguments = "--dataset", table, "--method", reader("HERE / 'weights/w.npy'", "")
    run(*arguments)
    Path("weights/w.npy").unlink()
    assert run(*arguments)[0] == 1
    assert results().f1_concept.isna().all()


def test_a_declared_file_must_be_there(run, table):
    code, printed = run("--dataset", table, "--method", reader("''", "files = ['typo.npy']"))
    assert code == 2
    assert "typo.npy, which is not there" in printed


def test_an_edit_sets_aside_all_rows_of_that_plugin_and_no_other(run, table):
    shutil.copy(KNN, "knn.py")
    run("--dataset", table, "--method=knn.py", "--sweep=knn.sharpness=5,20", "--seeds=3")
    run("--dataset", table, "--method=prior")
    before = folders()
    edit("knn.py", "+ 0.5", "+ 0.6")
    run("--dataset", table, "--method=knn.py")
    assert results().groupby("row").seed.nunique().to_dict() == {
        "knn, precomputed": 1,
        "prior, none": 1,
    }
    assert folders("outdated") == [name for name in before if "knn" in name]


def test_changed_labels_leave_no_row_on_the_old_ones(cli, run, table):
    run("--dataset", table, "--method=prior", "--method=lp-budget")
    keep_reference(cli)
    edit(table / "labels.csv", ",red", ",blue")
    run("--dataset", table, "--method=prior")
    assert set(results().method) == {"prior"}
    assert gate(cli)[0] == 2


def test_a_plugin_that_no_longer_imports_fails_the_gate(cli, run, table):
    shutil.copy(KNN, "knn.py")
    arguments = "--dataset", table, "--method=knn.py", "--method=prior"
    run(*arguments)
    keep_reference(cli)
    edit("knn.py", "def fit", "def def")
    run(*arguments)
    assert gate(cli)[0] == 1


def test_of_two_set_ups_that_a_folder_holds_the_earlier_is_not_ranked_or_compared(cli, run, table):
    """As an earlier release left them."""
    arguments = (
        "--dataset",
        table,
        "--method",
        reader("HERE / 'weights/w.npy'", "files = ['weights']"),
    )
    run(*arguments, "--method=lp-budget")
    keep_reference(cli)
    np.save("weights/w.npy", np.zeros(60))
    run(*arguments)
    next(Path("results/outdated").iterdir()).rename("results/cells/earlier")
    assert gate(cli)[0] == 1
    cli("report", "results", "--export=table.csv", "--columns=f1_concept")
    ranks = pd.read_csv("table.csv").set_index("method").f1_concept_rank
    assert ranks.fillna(0).to_dict() == {"lp-budget": 1, "reader": 2, "reader (outdated)": 0}


@pytest.mark.parametrize("through_a_file", [False, True])
def test_an_edited_metric_is_scored_again_for_every_row(run, table, through_a_file):
    source = OTHERS.read_text().replace(", files=()", "")
    Path("metric.py").write_text(
        source.replace("    return 1 - np.", "    return np.load('top.npy') - np.")
    )
    np.save("top.npy", 1)
    run("--dataset", table, "--method=lp-budget", "--metric=metric.py")
    if through_a_file:
        np.save("top.npy", 100)
    else:
        edit("metric.py", "np.load('top.npy')", "100")
    run("--dataset", table, "--method=prior", "--metric=metric.py")
    assert results().concept_accuracy.between(99, 100).tolist() == [True] * 4


def test_two_definitions_of_a_metric_from_two_folders_are_not_ranked_together(cli, run, table):
    shutil.copy(OTHERS, "metric.py")
    run("--dataset", table, "--method=lp-budget", "--metric=metric.py", "--out=first")
    edit("metric.py", "return 1 - np", "return 100 - np")
    run("--dataset", table, "--method", KNN, "--metric=metric.py")
    cli("report", "first", "results", "--export=table.md", "--columns=concept_accuracy")
    lines = {
        line.split()[1]: line for line in Path("table.md").read_text("utf-8").splitlines()[2:4]
    }
    assert "¶" in lines["lp-budget"]
    assert "¶" not in lines["knn"]


def test_seeds_from_two_versions_of_a_library_are_said_to_be(run, table):
    assert "The seeds of" not in run("--dataset", table, "--method=prior")[1]
    (path,) = Path("results").glob("cells/*/record.json")
    record = json.loads(path.read_text())
    now, record["environment"]["torch"] = record["environment"]["torch"], "1.0"
    path.write_text(json.dumps(record))
    printed = run("--dataset", table, "--method=prior", "--seeds=2")[1]
    assert f"The seeds of prior ran on torch 1.0 and {now}." in printed


@pytest.mark.parametrize("flag", ["--export", "--snapshot"])
def test_report_replaces_only_its_own_files_and_says_so(cli, run, table, flag):
    run("--dataset", table, "--method=prior")
    labels = (table / "labels.csv").read_bytes()
    assert cli("report", "results", flag, table / "labels.csv")[0] == 2
    assert (table / "labels.csv").read_bytes() == labels
    assert cli("report", "results", flag, "own.csv") == (0, "")
    run("--dataset", table, "--method=lp-budget")
    assert cli("report", "results", flag, "own.csv") == (0, "Replaced own.csv.\n")
    assert cli("report", "results", flag, table / "labels.csv", "--overwrite")[0] == 0
    assert "lp-budget" in (table / "labels.csv").read_text("utf-8")


def test_a_block_does_not_draw_over_a_users_picture(cli, run, table):
    run("--dataset", table, "--method=prior")
    Path("photo.png").write_text("mine")
    Path("page.md").write_text(
        '<!-- report\nshow = "budget"\nfile = "photo.png"\n-->\n<!-- /report -->'
    )
    assert cli("report", "results", "--into", "page.md")[0] == 2
    assert Path("photo.png").read_text() == "mine"


@pytest.mark.parametrize(
    "table_in_file", ['["lp-budget@toy"]\nc = 0.001', '[sweep."lp-budget@toy"]\nc = [1, 2]']
)
def test_a_flag_overrules_the_experiment_file(run, table, table_in_file):
    Path("e.toml").write_text(f'datasets = ["toy"]\nmethods = ["lp-budget"]\n{table_in_file}')
    assert run("--config=e.toml", "--set=lp-budget.c=10")[0] == 0
    assert set(results().config) == {"c=10.0"}


@pytest.mark.parametrize(
    "lines",
    [
        "[lp-budget]\nc = 1\n[config.lp-budget]\nthresholds = true",
        "rounds = 1\nbudgets = [10]",
        "[lp-budget]\nc = 1\n[sweep.lp-budget]\nc = [2, 3]",
    ],
)
def test_an_experiment_file_that_contradicts_itself_is_refused(cli, table, lines):
    Path("e.toml").write_text(f'datasets = ["toy"]\nmethods = ["lp-budget"]\n{lines}')
    code, printed = cli("run", "--config=e.toml", "--dry-run")
    assert code == 2
    assert "both" in printed
