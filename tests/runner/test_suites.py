"""A suite fixes a run, and the run's rows stand among the published ones."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import KNN, results, write_table

from benchmark._plugins import DATASETS
from benchmark._results import BUILT_IN_METRICS
from benchmark._runner import resolve_options, suites
from benchmark.datasets import DatasetSpec, InputError, load_table
from benchmark.leaderboard._published import rows as published
from benchmark.leaderboard._published import submission

SMALL = ["--jobs", "0", "--no-figures", "--devices", "cpu"]
SUITE = """
[options]
seeds = 3
rounds = 1
costly_metrics = "never"

[[datasets]]
name = "toy"
loader = "toy"
sizes = [180, 30, 90]
split_hash = "{0.split_hash}"
labels_hash = "{0.labels_hash}"

[[datasets]]
name = "wbcatt"
loader = "wbcatt"
sizes = [1, 1, 1]
"""


@pytest.fixture
def suite(tmp_path, monkeypatch):
    """A suite `small` of a table, and of a dataset that is absent and cannot be fetched."""
    folder = write_table(tmp_path / "data/toy")
    spec = DatasetSpec(name="toy", load=load_table, how_to_get="ask for it")
    monkeypatch.setitem(DATASETS.entries, "toy", DATASETS.resolve(spec))
    Path("suites").mkdir()
    for version in (2, 10):
        Path(f"suites/small-{version}.toml").write_text(SUITE.format(load_table(folder, tmp_path)))
    monkeypatch.setattr(suites, "_FOLDER", tmp_path / "suites")
    suites.find_suite.cache_clear()
    yield folder
    suites.find_suite.cache_clear()


@pytest.fixture
def shipped(suite, cli, tmp_path, monkeypatch):
    """`lp-budget` and `prior` are reproduced rows, and `class-lookup` a self-reported one."""
    monkeypatch.setattr(published, "PUBLISHED", tmp_path / "published")
    methods = ("--method=lp-budget", "--method=prior", "--method=class-lookup")
    assert cli("run", "--suite=small", *methods, *SMALL, "--out=theirs")[0] == 0
    for folder, rows in (("reproduced", ["lp*", "prior"]), ("self_reported", ["class*"])):
        chosen = (f"--row={row}" for row in rows)
        assert cli("share", "theirs", *chosen, f"--out=published/{folder}/a.json.gz")[0] == 0
    return suite


def against(cli, *runs):
    code, printed = cli("report", *runs, "--against=published", "--no-figures", "--out=report")
    assert code == 0, printed
    return printed, pd.read_csv("report/tables/leaderboard.csv").set_index("method")


def test_a_suite_fixes_the_run_and_says_how_to_get_the_rest(suite, cli):
    code, printed = cli("run", "--suite=small", "--method", KNN, *SMALL)
    assert code == 0
    assert {*zip(results().seed, results().budget, strict=True)} == {
        (seed, budget) for seed in range(3) for budget in (40, 100)
    }
    assert "data.mendeley.com" in printed
    assert suites.find_suite("small").name == "small-10"
    assert suites.find_suite("small-2").name == "small-2"


@pytest.mark.parametrize(
    "change",
    [
        {"seeds": 6},
        {"rounds": 1},
        {"budgets": "340"},
        {"max_images": 100},
        {"backbones": "other"},
        {"preset": "paper"},
        {"quick": True},
        {"image_text": "other"},
        {"costly_metrics": "never"},
    ],
)
def test_what_a_suite_fixes_cannot_be_changed(change):
    with pytest.raises(InputError, match="would change what the suite core-1 fixes"):
        resolve_options(suite="core", **change)


def test_a_suite_may_be_narrowed_or_repeated():
    options = resolve_options(suite="core", seeds=1, backbones="facebook/dinov2-small", rounds=5)
    assert (options.seeds, options.download) == (1, True)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda table: table.assign(striped=1 - table.striped), "its labels are not"),
        (lambda table: table.assign(split=np.roll(table.split, 1)), "or their split are not"),
        (lambda table: table.replace({"split": {"val": "test"}}), "the suite's 180 / 30 / 90"),
    ],
)
def test_other_data_is_refused_before_any_work(suite, cli, edit, cause):
    edit(pd.read_csv(suite / "labels.csv")).to_csv(suite / "labels.csv", index=False)
    code, printed = cli("run", "--suite=small", "--dataset=toy", "--method=prior", *SMALL)
    assert code == 2
    assert cause in printed
    assert not Path("results").exists()


@pytest.mark.parametrize("name", ["core", "paper"])
def test_the_real_suites_can_be_planned_without_their_data(cli, name):
    code, printed = cli("run", "--suite", name, "--method", KNN, "--dry-run")
    assert code == 0
    assert all(word in printed for word in ("cub (missing)", "derma (missing)", "mmlab.ie.cuhk"))


def test_a_new_row_is_ranked_and_tested_as_if_all_had_run_together(shipped, cli):
    assert cli("run", "--suite=small", "--method", KNN, *SMALL)[0] == 0
    _, joined = against(cli, "results")
    assert cli("report", "results", "theirs", "--no-figures", "--out=whole")[0] == 0
    whole = pd.read_csv("whole/tables/leaderboard.csv").set_index("method")
    assert {*joined.index} == {"knn (new)", "lp-budget", "prior", "class-lookup (self-reported)"}
    joined.index = joined.index.str.partition(" ").get_level_values(0)
    for column in ("f1_concept", "f1_concept_low", "f1_concept_rank", "f1_task_high"):
        assert joined[column].to_dict() == pytest.approx(
            whole[column].to_dict(), abs=2e-4, nan_ok=True
        )
    assert joined.f1_concept_verdict.dropna().equals(whole.f1_concept_verdict.dropna())


def test_a_rerun_stands_beside_its_published_row(shipped, cli):
    _, table = against(cli, "theirs")
    assert table.f1_concept["lp-budget (new)"] == pytest.approx(table.f1_concept["lp-budget"])
    assert len(against(cli)[1]) == 3
    assert (
        cli("report", "theirs", "--against=published", "--export=t.md", "--columns=f1_task")[0] == 0
    )
    assert "prior (new)" in Path("t.md").read_text().replace("\\", "")


def test_other_embeddings_join_with_a_mark_and_pass_the_gate(shipped, cli):
    np.save(shipped / "embeddings.npy", np.load(shipped / "embeddings.npy") * 2)
    (shipped / "dataset.toml").write_text('backbone = "doubled"')
    methods = ("--method=lp-budget", "--method=prior", "--method=class-lookup")
    assert cli("run", "--suite=small", *methods, *SMALL)[0] == 0
    printed, table = against(cli, "results")
    assert table.f1_concept_rank["lp-budget (new, other inputs)"] <= 2
    assert "other pixels or embeddings" in printed
    code, printed = cli("compare", "theirs", "results")
    assert (code, "other inputs" in printed) == (0, True)
    np.save(shipped / "embeddings.npy", np.random.RandomState(1).randn(300, 60))
    assert cli("run", "--suite=small", *methods, *SMALL)[0] == 0
    code, printed = cli("compare", "theirs", "results")
    assert (code, "regression" in printed) == (1, True)


@pytest.mark.parametrize(
    ("edit", "flags", "cause"),
    [
        (lambda table: table.assign(round=1 - table["round"]), [], "in the labels"),
        (lambda table: table.assign(image="x" + table.image), [], "in the images' ids"),
        (lambda table: table.replace({"split": {"val": "train"}}), [], "in the "),
        (lambda table: table, ["--max-images=200"], "subsample of 200"),
    ],
)
def test_the_report_and_the_gate_say_what_differs(shipped, cli, run, edit, flags, cause):
    edit(pd.read_csv(shipped / "labels.csv")).to_csv(shipped / "labels.csv", index=False)
    assert run("--dataset=toy", "--method=lp-budget", *flags)[0] == 0
    printed, table = against(cli, "results")
    assert list(table.index) == ["lp-budget"]
    assert cause in printed.partition("differs from the published rows")[2].replace("\\", "")
    code, printed = cli("compare", "theirs", "results")
    assert (code, cause in printed) == (2, True)


def test_a_file_cannot_call_itself_reproduced(shipped, cli):
    shutil.move("published/reproduced/a.json.gz", "published/self_reported/b.json.gz")
    path = Path("published/self_reported/b.json.gz")
    content = json.loads(gzip.decompress(path.read_bytes()))
    for record in content["records"]:
        record |= {"is_published": True, "self_reported": False}
    path.write_bytes(gzip.compress(json.dumps(content).encode()))
    assert all("self-reported" in name for name in against(cli)[1].index)


def test_the_shipped_rows_are_small_current_and_on_the_suites_data():
    assert sum(path.stat().st_size for path in published.PUBLISHED.rglob("*.gz")) < 5e6
    records = published.published_records()
    for wanted in suites.find_suite("core").datasets:
        own = [r for r in records if r.dataset.name == wanted.name]
        own = [r for r in own if ("shift" in r.title) == bool(wanted.shift)]
        assert len({record.method for record in own}) >= 10
        if not (wanted.shift or wanted.folds):
            hashes = {(r.dataset.split_hash, r.dataset.labels_hash) for r in own}
            assert (wanted.split_hash, wanted.labels_hash) in hashes
    for record in records:
        for name, info in record.metric_info.items():
            assert info.version == BUILT_IN_METRICS.get(name, info).version


def test_a_submission_is_checked_and_rerun(shipped, cli, monkeypatch):
    assert cli("run", "--suite=small", "--method", KNN, *SMALL)[0] == 0
    assert cli("share", "results", "--out=knn.json.gz")[0] == 0
    code, printed = cli("check-rows", "knn.json.gz")
    assert (code, "needs 0 to 4" in printed) == (1, True)
    monkeypatch.setattr(submission, "SEEDS", 3)
    shutil.copy("knn.json.gz", "published/self_reported")
    rerun = ("run", "--suite=small", "--seeds=1", *SMALL, "--out=rerun", "--method")
    assert cli(*rerun, KNN)[0] == 0
    code, printed = cli("check-rows", "knn.json.gz", "--rerun=rerun")
    assert (code, "gate: passed" in printed) == (0, True), printed
    Path("worse.py").write_text(KNN.read_text().replace("= 20.0", "= 0.01"))
    cli(*rerun, "worse.py")
    assert cli("check-rows", "knn.json.gz", "--rerun=rerun")[0] == 1

    assert cli("report", "theirs", "--store=store.json.gz")[0] == 0
    code, printed = cli("check-rows", "store.json.gz")
    assert code == 1
    assert all(part in printed for part in ("more than", "the name of a published row"))


def test_tuning_leaves_out_a_dataset_that_is_tested_in_folds(cli):
    code, printed = cli("run", "--suite=core", "--method=prior", "--validation", "--dry-run")
    assert code == 0
    assert "breast: the suite tests all its images" in printed
    assert "breast (missing)" not in printed
