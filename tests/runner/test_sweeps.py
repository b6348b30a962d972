"""Variants as rows, sweeps, selection on validation, and experiments in one file."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import KNN, metric_values, results

import benchmark
from benchmark._cli.settings import sweep_values
from benchmark._results import read_records

pytestmark = pytest.mark.usefixtures("table")
KNN_ON_TOY = "--dataset=toy", "--method", KNN, "--rounds=0"


def configs(out="results"):
    return sorted(results(out).config.fillna(""))


def test_other_settings_add_rows_and_delete_none(run):
    run(*KNN_ON_TOY)
    run(*KNN_ON_TOY, "--set=knn.sharpness=5")
    printed = run(*KNN_ON_TOY, "--sweep=knn.sharpness=1,5,20,20.0")[1]
    assert "3 cells, 2 of them already" in printed
    assert configs() == ["", "sharpness=1.0", "sharpness=5.0"]
    assert results().brier.is_unique


def test_several_sweeps_make_a_grid(cli):
    sweeps = "--sweep=lp-budget.c=1,10,none", "--sweep=lp-budget.thresholds=true,false"
    printed = cli("run", "--dataset=toy", "--method=lp-budget", *sweeps, "--dry-run")[1]
    assert "18 cells" in printed
    assert "lp-budget (c=10.0, thresholds=True)" in printed


def test_sweep_values_keep_their_types():
    assert sweep_values("1e-3, .5,none,svgp,true") == [0.001, ".5", None, "svgp", True]
    assert sweep_values('[8,8],[16],"a,b"') == [[8, 8], [16], "a,b"]


@pytest.mark.parametrize(("metric", "best"), [("roc_auc_concept", "idxmax"), ("brier", "idxmin")])
def test_selection_takes_the_best_on_validation_and_says_so(run, metric, best):
    code, printed = run(*KNN_ON_TOY, "--sweep=knn.sharpness=0.001,8,60", "--select", metric)
    trials, (row,) = results("results/tuning"), results().itertuples()
    assert code == 0
    assert len(trials) == 3
    assert set(trials.variant) == {"validation split"}
    assert row.config == trials.config[getattr(trials[metric], best)()] != "sharpness=0.001"
    assert row.selected_on == metric
    assert f"chosen on validation {metric}" in printed
    assert "90 concept labels, which its budget does not count" in printed


def test_selection_never_sees_the_test_split(run):
    arguments = *KNN_ON_TOY, "--sweep=knn.sharpness=1,8", "--select=f1_task"
    assert "task labels, which are free" in run(*arguments, "--out=a")[1]
    test = (pd.read_csv("toy/labels.csv").split == "test").to_numpy()
    embeddings = np.load("toy/embeddings.npy")
    embeddings[test] = embeddings[test][::-1]
    np.save("toy/embeddings.npy", embeddings)
    run(*arguments, "--out=b")
    assert metric_values("a/tuning").equals(metric_values("b/tuning"))
    assert configs("a") == configs("b")
    assert results("a").brier[0] != results("b").brier[0]


def test_selection_by_a_metric_that_no_setting_has_fails(run):
    sweep = "--sweep=knn.sharpness=1,8", "--select=intervention_ectp"
    code, printed = run(*KNN_ON_TOY, "--method=prior", *sweep)
    assert code == 1
    assert "no setting has a validation intervention_ectp" in printed
    assert set(results().method) == {"prior"}


def test_an_experiment_file_with_paths_beside_it(cli):
    Path("paper").mkdir()
    shutil.copy(KNN, "paper/knn.py")
    Path("paper/main.toml").write_text(
        """
        datasets = ["../toy"]
        methods = ["knn.py/uncertainty", "lp-budget"]
        budgets = [10, 20]
        seeds = 5
        costly-metrics = "never"
        out = "tables"
        jobs = 0
        figures = false

        [lp-budget]
        c = 2

        [sweep.knn]
        sharpness = [5, 10]
        """
    )
    assert cli("run", "--config=paper/main.toml", "--seeds=1", "--set=lp-budget.c=3")[0] == 0
    frame = benchmark.run(config="paper/main.toml", seeds=1)
    assert set(frame.budget) == {10, 20}
    assert set(zip(frame.method, frame.config, strict=True)) == {
        ("knn/uncertainty", "sharpness=5.0"),
        ("knn/uncertainty", "sharpness=10.0"),
        ("lp-budget", "c=3.0"),
        ("lp-budget", "c=2.0"),
    }
    assert len(read_records([Path("paper/tables")])) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sedes = 1", "'sedes' is no option of run; did you mean 'seeds'"),
        ("seeds = 0", "seeds: Input should be greater"),
        ("method = 'prior'\nmethods = ['prior']", "methods is given twice"),
        ("[lp-budget]\nmethods = ['prior']", "move it above the tables"),
        ("[sweep.lp-budget]\nc = 1", "sweep.lp-budget.c: Input should be a valid list"),
        ("[sweep.lp-budget]\nc = []", "at least 1 item"),
        ("seeds = ", "correct the TOML"),
    ],
)
def test_a_slip_in_an_experiment_file_names_the_file(cli, text, message):
    Path("main.toml").write_text(text)
    code, printed = cli("run", "--all", "--config=main.toml")
    assert code == 2
    assert message in printed
    assert "main.toml" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set lp-budget@typo.c=10", "no dataset 'typo'"),
        ("--set lp-budget.c=1 --set lp-budget.c=2", "lp-budget.c is given twice"),
        ("--set lp-all.c=1", "lp-all is not among the run's methods"),
        ("--sweep lp-budget.c=1,2 --set lp-budget.c=3", "both set and swept"),
        ("--sweep lp-budget.c=1,-2", "bad setting of lp-budget: c"),
        ("--sweep lp-budget.k=1,2", "no setting 'k'"),
        ("--sweep lp-all.c=1,2", "would do nothing"),
        ("--sweep c=1,2", "write METHOD.KEY=VALUE"),
        ("--select f1_task", "nothing to choose from"),
        ("--sweep lp-budget.c=1,2 --select f1_tsk", "did you mean 'f1_task'"),
        ("--sweep lp-budget.c=1,2 --select f1_task --validation", "leave out --validation"),
        ("--intervention-error 0.3", "does nothing without --interventions erring"),
        ("--method lp-all/uncertainty", "has no budget"),
        ("--config slip.toml", "did you mean 'toy'"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(run, arguments, message):
    Path("slip.toml").write_text('["lp-budget@Toy"]\nc = 1')
    code, printed = run("--dataset=toy", "--method=lp-budget", *arguments.split())
    assert code == 2
    assert message in printed
    assert printed.count("\n") == 1
    assert not Path("results").exists()


def test_a_shared_config_and_idle_flags_get_a_note(run):
    Path("shared.toml").write_text('[lp-all]\nc = 1\n["prior@cub"]')
    idle = "--config=shared.toml", "--cnn=mine", "--ray-address=127.0.0.1:1"
    code, printed = run("--dataset=toy", "--method=prior", *idle, "--dry-run")
    notes = [line for line in printed.splitlines() if "not used" in line]
    assert code == 0
    assert len(notes) == 4
    assert all(name in "".join(notes) for name in ("lp-all", "@cub", "--cnn", "--ray-address"))


@pytest.mark.parametrize("flag", ["--set", "--sweep"])
def test_a_setting_of_many_brackets(cli, table, flag):
    value = "lp-budget.c=" + "[" * 5_000
    code, printed = cli("run", "--dataset", table, "--method", "lp-budget", flag, value)
    assert code == 2
    assert "too many brackets" in printed
