"""`run` as a user meets it: outputs, reuse, fair play and bad input."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import KNN, OTHERS, ROOT, metric_values, plugin, results, start

from benchmark._checks.planted import SCHEMA, planted
from benchmark._plugins import ACQUISITIONS, DATASETS, METHODS
from benchmark._protocol import ContractError, Protocol, SimulatedOracle, run_protocol
from benchmark._protocol.rounds import simulated_oracle
from benchmark._results import Scorer, read_records, read_run_log
from benchmark._runner.progress import Progress
from benchmark.datasets import DatasetSpec
from benchmark.methods import Acquisition
from benchmark.methods.vh_cbm import VhCbmActive

COLUMNS = (
    "dataset,method,backbone,seed,budget,f1_task,f1_concept,roc_auc_concept,disentanglement,"
    "ecce_r,ecce_mad,ece1,ece2,fit_seconds,predict_seconds"
)


def record(out="results"):
    (only,) = read_records([Path(out)])
    return only


def test_several_methods_on_a_table(run, table):
    names = "prior", "lp-all", "vh-cbm-active", "vh-cbm-random", "cbm-full"
    methods = (f"--method={name}" for name in names)
    code, printed = run("--dataset", table, *methods, "--costly-metrics", "last")
    rows = results().set_index(["method", "budget"])
    assert code == 0
    assert set(COLUMNS.split(",")) <= set(results().columns)
    assert "cbm-full on toy: needs pixels or text" in printed
    assert (
        rows.labels.to_dict().items() >= {("lp-all", 180): 540, ("vh-cbm-active", 100): 300}.items()
    )
    assert (
        rows.images_opened["vh-cbm-random", 100] == 100 < rows.images_opened["vh-cbm-active", 100]
    )
    assert rows.f1_concept["vh-cbm-active", 40] == rows.f1_concept["vh-cbm-random", 40]
    assert rows.f1_concept["vh-cbm-active", 100] > 0.8 > 0.5 > rows.f1_concept["prior", 100]
    assert rows.loc["vh-cbm-active", 100][COLUMNS.split(",")[5:]].notna().all()
    assert np.isnan(rows.disentanglement["vh-cbm-active", 40])
    assert rows.solver["vh-cbm-active", 40] == "closed-form"


def test_a_repeat_runs_only_what_changed(run, table):
    Path("knn.py").write_text(KNN.read_text())
    arguments = "--dataset", table, "--method", "prior", "--method", "knn.py"

    def reused(*more):
        code, printed = run(*arguments, *more)
        assert code == 0, printed
        return int(printed.split(" cells, ")[1].split()[0])

    assert [reused(), reused()] == [0, 2]
    assert "cache hit (1 of 1)" in Path("results/timing.md").read_text()
    Path("knn.py").write_text(KNN.read_text().replace("20.0", "10.0"))
    assert [reused(), reused("--fresh")] == [1, 0]
    before = metric_values()
    next(Path("results/cells").glob("*knn*/record.json")).write_text('{"form')
    assert reused() == 1
    assert metric_values().equals(before)
    np.save(table / "embeddings.npy", np.load(table / "embeddings.npy")[::-1])
    assert reused() == 0
    assert len(results()) == 4


def test_settings_come_from_a_file_and_the_command_line(run, table):
    Path("settings.toml").write_text(
        '[lp-budget]\nc = 1\nthresholds = true\n["lp-budget@other"]\nc = 9'
    )
    run(
        "--dataset",
        table,
        "--method",
        "lp-budget",
        "--config",
        "settings.toml",
        "--set",
        "lp-budget.c=5",
    )
    assert record().changed == {"c": 5.0, "thresholds": True}
    assert record().steps[0].details["c"] == 5.0
    assert {
        "torch",
        "cpu",
        "device",
    } <= record().environment.keys()
    assert record().peak_memory_mb > 50


def test_a_small_training_split_gives_a_marked_shorter_run(run, table):
    code, printed = run("--dataset", table, "--method", "vh-cbm-active", "--rounds", 5)
    assert code == 0
    assert "Shorter run: only 180 training images" in printed
    assert results().budget.tolist() == [40, 100, 160, 180]
    assert (results().labels == 3 * results().budget).all()


def test_a_missing_test_split_is_null_with_a_reason(run, table):
    (table / "labels.csv").write_text((table / "labels.csv").read_text().replace("test", "train"))
    assert run("--dataset", table, "--method", "lp-budget", "--costly-metrics", "last")[0] == 0
    scores = record().steps[-1].metrics.values()
    assert {(score.value, score.reason) for score in scores} == {
        (None, "the dataset has no test split")
    }


def test_fit_cannot_tell_that_the_test_split_changed(run, table):
    def heads(out):
        run("--dataset", table, "--method", "vh-cbm-plus", "--costly-metrics", "last", "--out", out)
        return np.load(next(Path(out).glob("cells/*/predictions.npz")))["100/head_weight"]

    before, rows, embeddings = (
        heads("a"),
        pd.read_csv(table / "labels.csv"),
        np.load(table / "embeddings.npy"),
    )
    rows.loc[rows.split != "train", ["striped", "round"]] = 0
    rows.loc[rows.split == "test", "label"] = "apple"
    rows.to_csv(table / "labels.csv", index=False)
    np.save(
        table / "embeddings.npy",
        np.where((rows.split == "test").to_numpy()[:, None], -embeddings, embeddings),
    )
    assert (heads("b") == before).all()


def rounds(rule, seed=0):
    problem = planted(VhCbmActive.needs, rows=300)
    return list(
        run_protocol(
            VhCbmActive, rule, replace(problem.data, seed=seed), problem.truth, Protocol(rounds=1)
        )
    )


def test_rules_share_their_start_and_active_takes_the_most_uncertain_of_95():
    random, active, common = (
        rounds(ACQUISITIONS.resolve(n).load()())
        for n in ("random", "uncertainty", "coverage-common-start")
    )
    for other in (active, common):
        assert (other[0].data.annotations == random[0].data.annotations).all()
    assert (
        rounds(ACQUISITIONS.resolve("random").load()(), 1)[0].data.annotations
        != random[0].data.annotations
    ).any()
    pool = SimulatedOracle(np.zeros((300, 3), int), seed=0).order[40:135]
    doubt = active[0].method.uncertainty(active[0].data.train.select(pool), SCHEMA)
    asked = active[1].data.annotations[pool] >= 0
    assert asked.sum() == 180 == active[1].labels - 120
    assert doubt[asked].min() >= doubt[~asked].max() - 1e-6


def test_a_rule_cannot_overspend():
    class Greedy(Acquisition):
        def choose(self, this):
            return this.all_concepts_of(this.candidates[: this.images + 1])

    with pytest.raises(ContractError, match="183 labels; this round allows 180"):
        rounds(Greedy())


def test_a_fallible_expert(run, table):
    truth = np.random.RandomState(0).randint(-1, [2, 3, 2], (5_000, 3))
    oracle = simulated_oracle(truth, SCHEMA, 0, Protocol(annotation_noise=0.2))
    oracle.ask(np.ones(truth.shape, bool))
    assert (oracle.annotations != truth)[truth >= 0].mean() == pytest.approx(0.2, abs=0.015)
    assert ((oracle.annotations < 0) == (truth < 0)).all()
    assert oracle.labels == (truth >= 0).sum()
    for noise in (0, 0.4):
        _, printed = run("--dataset", table, "--method", "lp-budget", "--annotation-noise", noise)
    f1 = results().query("budget == 100").set_index("annotation_noise").f1_concept
    assert f1[0.4] < f1[0] - 0.1
    assert "## toy (annotation noise 0.4)" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--method vh-cbm-activ", "did you mean 'vh-cbm-active'"),
        ("--dataset shape-mini", "did you mean 'shapes-mini'"),
        ("--dataset derma", "add --download, or put HAM10000's"),
        ("--method lp-all --backbone nobody/nothing", "model nobody/nothing: cannot be loaded"),
        ("--method absent.py", "absent.py: no such file"),
        ("--method prior --seeds 0", "seeds: Input should be greater"),
        ("--method prior --devices 63", "device cuda:63 is not on this machine"),
        ("--dataset toy --set lp-all.threshold=1", "did you mean 'thresholds'"),
        ("--dataset toy --set lp-all.c=-1", "bad setting of lp-all: c"),
        ("--dataset toy --set lpall.c=1", "unknown method 'lpall'"),
        ("--dataset toy --method labo", "needs pixels or text"),
        ("", "nothing to run"),
    ],
)
def test_bad_input_is_one_line(run, table, arguments, message):
    code, printed = run(*arguments.split())
    assert code == 2
    assert message in printed
    assert printed.count("\n") == 1


def test_a_dry_run_tells_cells_downloads_and_what_is_missing(cli):
    code, printed = cli("run", "--all", "--image-text=nobody/nothing", "--download", "--dry-run")
    assert code == 0
    assert re.search(r"cells, of which [1-9]\d+ wait", printed)
    assert "celeba: " in printed
    assert "nobody/nothing: to download" in printed
    assert not Path("results").exists()
    assert not Path("data").exists()


def test_the_health_report_comes_before_any_encoding_and_is_kept(cli, run):
    arguments = "--backbone", OTHERS, "--method=lp-budget", "--max-images=60", "--rounds=0"
    printed = run(*arguments)[1]
    ((title, lines),) = read_run_log(Path("results")).health.items()
    assert title.startswith("shapes-mini")
    assert "60 pictures" in "".join(lines)
    assert printed.index(lines[-1]) < printed.index("preparing")
    code, alone = cli("check-dataset", "shapes-mini", "--max-images=60")
    assert code == 0
    assert lines[0] in alone


def test_meaningless_data_is_refused_before_any_work(cli, run, table):
    np.save(table / "embeddings.npy", np.ones((300, 8)))
    assert cli("check-dataset", table)[0] == run("--dataset", table, "--method=prior")[0] == 2
    assert not Path("results").exists()


def test_a_wild_embedding_gets_a_note_that_names_its_row(run, table):
    embeddings = np.load(table / "embeddings.npy")
    embeddings[11] *= 10_000
    np.save(table / "embeddings.npy", embeddings)
    assert "i11" in run("--dataset", table, "--method=prior")[1].partition("note: ")[2]


def test_a_run_on_an_annotated_folder_uses_the_answers(cli, run, table):
    truth = pd.read_csv(table / "labels.csv").set_index("image")
    truth[["label", "split"]].to_csv(table / "labels.csv")
    (table / "concepts.txt").write_text("striped\nround\ncolour: red, green, blue\n")
    assert "see `annotate`" in run("--dataset", table, "--method=lp-all")[1]
    answers = truth.drop(columns=["label", "split"])[:200].melt(
        var_name="concept", value_name="answer", ignore_index=False
    )
    answers.to_csv("answers.csv")
    assert cli("annotate", table, "--import", "answers.csv")[0] == 0
    code, printed = run("--dataset", table, "--method=lp-all")
    assert code == 0
    assert "600 answers" in printed
    assert results().labels[0] == 360
    assert results().f1_concept[0] > 0.8


@pytest.mark.parametrize("name", ["results.csv", "index.html", "Results.CSV", "run.json"])
def test_a_users_own_files_are_never_replaced(cli, run, table, name):
    Path("mine").mkdir()
    Path("mine", name).write_text("mine")
    code, printed = run("--dataset", table, "--method=prior", "--out=mine")
    assert code == 2
    assert name in printed
    assert {file.name: file.read_text() for file in Path("mine").iterdir()} == {name: "mine"}


def test_a_folder_with_other_files_will_do(run, table):
    Path("results/tables").mkdir(parents=True)
    Path("results/tables/mine.tex").write_text("mine")
    assert [run("--dataset", table, "--method=prior")[0] for _ in range(2)] == [0, 0]
    assert Path("results/tables/mine.tex").read_text() == "mine"


def test_a_failing_metric_loses_no_fit(run, table, monkeypatch):
    def fail(*arguments):
        raise OSError("libomp.dylib is missing")

    body = (
        "files = ()\ndef fit(self, data):\n    open('fits', 'a').write('.')\n    super().fit(data)"
    )
    arguments = "--dataset", table, "--method", plugin("counts", body), "--rounds=0"
    with monkeypatch.context() as patch:
        patch.setattr(Scorer, "complete", fail)
        assert run(*arguments)[0] == 1
    assert "fitted, but not scored: OSError: libomp" in results().error[0]
    assert run(*arguments)[0] == 0
    assert Path("fits").read_text() == "."
    assert results().f1_concept.notna().all()
    assert results().error.isna().all()


def test_a_failing_correction_fails_the_cell_and_keeps_its_other_metrics(run, table):
    method = plugin("slips", "def intervene(self, inputs, known): return known")
    code, printed = run("--dataset", table, "--method", method, "--costly-metrics=last")
    assert code == 1
    assert "`intervene` gave shape" in printed
    assert results().f1_concept.notna().all()
    assert results().intervention_full.isna().all()


def test_metrics_that_a_run_left_out_are_computed_by_the_next(run, table):
    arguments = "--dataset", table, "--method=lp-budget", "--rounds=0"
    run(*arguments)
    assert results()[["nec", "intervention_random"]].isna().all(axis=None)
    run(*arguments, "--costly-metrics=last", "--interventions=ectp")
    run(*arguments, "--costly-metrics=last", "--interventions=greedy")
    wanted = ["nec", "anec_5", "intervention_random", "intervention_ectp", "intervention_greedy"]
    assert len(results()) == 1
    assert results()[wanted].notna().all(axis=None)


def test_a_built_in_that_cannot_be_imported_is_a_failure(run, table, monkeypatch):
    arguments = "--dataset", table, "--method=prior", "--method=lp-budget", "--rounds=0"
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "benchmark.methods.linear_probe", None)
        code, printed = run(*arguments)
    assert code == 1
    assert "Skipped" not in printed
    assert "cannot be imported" in results().set_index("method").error["lp-budget"]
    assert run(*arguments)[0] == 0
    assert len(results()) == 2
    assert results().error.isna().all()


@pytest.mark.parametrize(("images", "budgets"), [(10, [40, 50, 60]), (0, [40])])
def test_a_rule_that_underspends_is_shown_at_what_it_used(run, table, images, budgets):
    Path("rules").mkdir()
    Path("rules/few.py").write_text(
        "from benchmark.methods import Acquisition\nclass Few(Acquisition):\n"
        f"    def choose(self, now): return now.all_concepts_of(now.candidates[:{images}])"
    )
    code, printed = run("--dataset", table, "--method=prior/rules/few.py", "--rounds=2")
    assert code == 0
    assert "shown at what it used" in printed
    assert results().budget.tolist() == budgets == (results().labels // 3).tolist()


def test_a_method_that_fits_once_is_still_really_active_under_a_rule(run, table):
    method = plugin("once", "def fits_every_step(self): return False", "LpBudget", "linear_probe")
    run("--dataset", table, "--method", method, "--method", f"{method}/uncertainty")
    opened = results().query("budget == 100").set_index("method").images_opened
    assert opened["once"] == 100 < opened["once/uncertainty"]


def test_all_shows_a_first_table_before_it_reads_the_large_datasets(run, monkeypatch):
    def load(folder, cache):
        assert set(results().variant) == {"subsample of 200"}
        assert results().f1_concept.max() > 0.6
        return replace(DATASETS.resolve(str(OTHERS)).load().load(folder, cache), name="large")

    datasets = {"shapes-mini": DATASETS.entries["shapes-mini"]}
    datasets["large"] = DATASETS.resolve(DatasetSpec(name="large", load=load))
    monkeypatch.setitem(vars(DATASETS), "entries", datasets)
    monkeypatch.setitem(vars(METHODS), "entries", {"lp-budget": METHODS.entries["lp-budget"]})
    code, printed = run("--all", "--backbone", OTHERS, "--max-images=400", "--rounds=0")
    assert code == 0
    assert "So far" in printed
    assert not Path("results/.preview").exists()
    assert len(results()) == 2
    assert "subsample of 200" not in set(results().variant)


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_run_goes_on_in_a_folder_of_an_earlier_format(run, table, version):
    shutil.copytree(ROOT / "tests/stored" / version / "run", "results")
    old = read_records([Path("results")])
    assert run("--dataset", table.rename("other"), "--method=lp-budget")[0] == 0
    assert [each for each in read_records([Path("results")]) if each.dataset.name == "toy"] == old
    arguments = "--dataset", Path("other").rename("toy"), "--method=lp-budget"
    assert f"so {len(old)} cells of" in run(*arguments)[1]
    assert "1 of them already" in run(*arguments)[1]
    assert len(list(Path("results/outdated").glob("*/record.json"))) == len(old)


def test_output_that_nobody_reads_is_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    with start("list", stdout=writer, stderr=subprocess.PIPE) as process:
        os.close(writer)
        assert process.stderr.read() == ""


def test_a_cell_that_is_being_scored_is_unfinished_and_no_failure(run, table, monkeypatch):
    interim = []

    def report_meanwhile(scorer, *arguments):
        interim.append(running[0].report(figures=False) if interim else "")
        return complete(scorer, *arguments)

    complete, start_run, running = Scorer.complete, Progress.run, []
    monkeypatch.setattr(Progress, "run", lambda self: (running.append(self), start_run(self)))
    monkeypatch.setattr(Scorer, "complete", report_meanwhile)
    assert run("--dataset", table, "--method=prior", "--seeds=2")[0] == 0
    assert "fail" not in interim[1].lower()
    assert interim[1].partition("## Unfinished")[2].split()[:3] == ["-", "toy", "prior"]


def test_a_fitted_method_predicts_each_split_once(run, table):
    body = """def predict(self, inputs):
    print(len(inputs), file=open("predicted", "a"))
    return super().predict(inputs)"""
    counting = plugin("counts", body, "LpBudget", "linear_probe")
    assert run("--dataset", table, "--method", counting, "--costly-metrics=last")[0] == 0
    sizes = [int(size) for size in Path("predicted").read_text().split()]
    train, val, test = (record().dataset.sizes[split] for split in ("train", "val", "test"))
    # The single image tests the contract. Only the corrections read the validation split.
    assert sizes == [1, test, train, 1, test, train, val]
    assert results().intervention_full.notna().tolist() == [False, True]


def test_a_finished_run_reads_its_truth_again_only_if_that_is_gone(run, table, monkeypatch):
    arguments = "--dataset", table, "--method=prior"
    assert run(*arguments)[0] == 0
    (truth,) = Path("results/datasets").iterdir()
    with monkeypatch.context() as patch:
        patch.delattr("benchmark._runner.progress.truth_of_test_split")
        assert run(*arguments)[0] == 0
    truth.unlink()
    assert run(*arguments)[0] == 0
    assert truth.exists()
