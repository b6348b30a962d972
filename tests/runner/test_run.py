"""`run` as a user meets it: outputs, reuse, fair play and bad input."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import KNN, OTHERS, metric_values, plugin, results

import benchmark
from benchmark._plugins.planted import SCHEMA, planted
from benchmark._plugins.registry import ACQUISITIONS
from benchmark._protocol.oracle import SimulatedOracle
from benchmark._protocol.rounds import ContractError, run_protocol, simulated_oracle
from benchmark._protocol.schedule import Protocol
from benchmark._results.records import read_records
from benchmark.datasets import InputError
from benchmark.methods import Acquisition
from benchmark.methods.vh_cbm import VhCbmActive

COLUMNS = (
    "dataset,method,backbone,seed,budget,f1_task,f1_concept,roc_auc_concept,disentanglement,"
    "ecce_r,ecce_mad,ece1,ece2,fit_seconds,predict_seconds"
)


def record(out="results"):
    (only,) = read_records([Path(out)])
    return only


def test_all_methods_on_a_table(run, table):
    code, printed = run("--dataset", table, "--costly-metrics", "last")
    rows = results().set_index(["method", "budget"])
    assert code == 0 and set(COLUMNS.split(",")) <= set(results().columns)
    assert "cbm-full on toy: needs pixels or text" in printed
    assert (
        rows.labels.to_dict().items() >= {("lp-all", 180): 540, ("vh-cbm-active", 100): 300}.items()
    )
    assert (
        rows.images_opened["vh-cbm-random", 100] == 100 < rows.images_opened["vh-cbm-active", 100]
    )
    assert rows.f1_concept["vh-cbm-active", 40] == rows.f1_concept["vh-cbm-random", 40]
    assert rows.f1_concept["vh-cbm-active", 100] > 0.8 > 0.5 > rows.f1_concept["prior", 100]
    assert rows.loc["vh-cbm-plus", 100].drop(["variant", "error"]).notna().all()
    assert (
        np.isnan(rows.disentanglement["lp-budget", 40])
        and rows.solver["vh-cbm-plus", 40] == "closed-form"
    )


def test_a_repeat_runs_only_what_changed(run, table):
    Path("knn.py").write_text(KNN.read_text())
    arguments = "--dataset", table, "--method", "prior", "--method", "knn.py"

    def reused(*more):
        code, printed = run(*arguments, *more)
        assert code == 0, printed
        return int(printed.split(" cells, ")[1].split()[0])

    assert [reused(), reused()] == [0, 2] and "cache hit (1 of 1)" in Path(
        "results/timing.md"
    ).read_text()
    Path("knn.py").write_text(KNN.read_text().replace("20.0", "10.0"))
    assert [reused(), reused("--set", "knn.sharpness=3"), reused("--fresh")] == [1, 1, 0]
    before = metric_values()
    next(Path("results/cells").glob("*knn*/record.json")).write_text('{"form')
    assert reused() == 1 and metric_values().equals(before)
    np.save(table / "embeddings.npy", np.load(table / "embeddings.npy")[::-1])
    assert reused() == 0 and len(results()) == 4


def test_editing_a_plugins_helper_invalidates_it(run, table):
    Path("my_helper.py").write_text("SIZE = 1")
    method = plugin("mine", "import my_helper")
    run("--dataset", table, "--method", method)
    Path("my_helper.py").write_text("SIZE = 2")
    assert "0 of them already" in run("--dataset", table, "--method", method)[1]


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
    assert record().config == {"c": 5.0, "thresholds": True} and record().steps[0].details == {
        "c": 5.0
    }
    assert {
        "torch",
        "cpu",
        "device",
    } <= record().environment.keys() and record().peak_memory_mb > 50


def test_a_small_training_split_gives_a_marked_shorter_run(run, table):
    code, printed = run("--dataset", table, "--method", "vh-cbm-active", "--rounds", 5)
    assert code == 0 and "Shorter run: only 180 training images" in printed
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
        np.where((rows.split == "test").to_numpy()[:, None], 99, embeddings),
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
    assert (
        asked.sum() == 180 == active[1].labels - 120
        and doubt[asked].min() >= doubt[~asked].max() - 1e-6
    )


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
    assert ((oracle.annotations < 0) == (truth < 0)).all() and oracle.labels == (truth >= 0).sum()
    for noise in (0, 0.4):
        _, printed = run("--dataset", table, "--method", "lp-budget", "--annotation-noise", noise)
    f1 = results().query("budget == 100").set_index("annotation_noise").f1_concept
    assert f1[0.4] < f1[0] - 0.1 and "## toy (annotation noise 0.4)" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--method vh-cbm-activ", "did you mean 'vh-cbm-active'"),
        ("--dataset shape-mini", "did you mean 'shapes-mini'"),
        ("--dataset derma", "add --download, or put dermamnist_224.npz"),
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
    assert code == 2 and message in printed and printed.count("\n") == 1


def test_a_dry_run_tells_cells_downloads_and_what_is_missing(cli):
    code, printed = cli("run", "--all", "--preset", "paper", "--download", "--dry-run")
    assert code == 0 and "252 cells, of which 252 wait" in printed and "celeba: " in printed
    assert "open_clip:ViT-L-14-quickgelu:openai: to download" in printed
    assert not Path("results").exists() and not Path("data").exists()


def test_the_python_api_returns_the_results():
    options = {
        "seeds": 1,
        "rounds": 0,
        "jobs": 0,
        "figures": False,
        "config": {"knn": {"sharpness": 5}},
    }
    frame = benchmark.run(datasets=OTHERS, methods=[KNN, "prior"], **options)
    assert frame.brier.tolist() == pytest.approx(results().brier.tolist()) and len(frame) == 2
    assert (
        json.loads(next(Path("results").glob("cells/*knn*/record.json")).read_text())[
            "format_version"
        ]
        == 1
    )
    with pytest.raises(InputError, match="sedes"):
        benchmark.run(all=True, sedes=1)
