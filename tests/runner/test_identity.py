"""What determines a cell: each such thing is changed in turn, and so is what must not count."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import KNN, OTHERS, ROOT, WEIGHTED_ENCODER, edit, plugin, write_photos

from benchmark._plugins import hashes
from benchmark._runner import resolve_options
from benchmark._runner.planning.plan import Planner
from benchmark.datasets import load_table


def cell(precision="fp32", **options):
    given = {"datasets": "toy", "methods": "knn.py", "seeds": 1, "rounds": 1} | options
    planner = Planner(resolve_options(**given), precision)
    planner.add_datasets(planner.dataset_names)
    (only,) = planner.finish().cells
    return only


def identity(**options):
    record = cell(**options).record
    return record.row_hash, record.setup_hash


@pytest.fixture(autouse=True)
def _knn(table):
    shutil.copy(KNN, "knn.py")


@pytest.mark.parametrize(
    "choice",
    [
        {"config": {"knn": {"sharpness": 5}}},
        {"rounds": 2},
        {"budgets": "10,100"},
        {"image_cost": 2},
        {"annotation_noise": 0.1},
        {"acquisition": "uncertainty"},
        {"max_images": 200},
        {"validation": True},
        {"interventions": "erring", "intervention_error": 0.3},
    ],
    ids=lambda choice: next(iter(choice)),
)
def test_another_choice_is_another_row(choice):
    plain, other = cell(), cell(**choice)
    assert plain.record.setup_hash != other.record.setup_hash
    assert plain.store.folder != other.store.folder


@pytest.mark.parametrize(
    "same",
    [
        {"config": {"knn": {"sharpness": 20}}},
        {"budgets": "40,100"},
        {"costly_metrics": "every"},
        {"interventions": "all"},
        {"threads": 2, "out": "elsewhere", "cache_dir": "other"},
    ],
    ids=lambda same: next(iter(same)),
)
def test_what_changes_no_prediction_changes_no_cell(same):
    assert identity() == identity(**same)


DATA_EDITS = {
    "embedding": lambda: np.save("toy/embeddings.npy", np.load("toy/embeddings.npy") + 1),
    "label": lambda: edit("toy/labels.csv", "other,", "apple,"),
    "concept": lambda: edit("toy/labels.csv", ",red", ",blue"),
    "split": lambda: edit("toy/labels.csv", "train", "test"),
    "concept name": lambda: edit("toy/labels.csv", "striped", "spotted"),
    "code": lambda: edit("knn.py", "+ 0.5", "+ 0.6"),
    "default": lambda: edit("knn.py", "20.0", "10.0"),
}


@pytest.mark.parametrize("what", DATA_EDITS)
def test_an_edit_to_data_or_code_reruns_the_same_row(what):
    row, setup = identity()
    DATA_EDITS[what]()
    assert identity()[0] == row
    assert identity()[1] != setup


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("import helper", "helper.py"),
        ("def later(self): import helper", "helper.py"),
        ("files = ['helper.py']", "helper.py"),
        ("from . import helper", "helper.py"),
        ("from parts import used", "parts/__init__.py"),
        ("from parts import used", "parts/reached_by_name.py"),
        ("import sys; sys.path.insert(0, 'src'); import far", "src/far.py"),
        ("files = ['weights.npy']", "weights.npy"),
        ("import installed_in_place", "site/installed_in_place/part.py"),
    ],
)
def test_an_edit_to_whatever_a_plugin_loads_reruns_it(line, file, monkeypatch):
    monkeypatch.syspath_prepend(Path("site").resolve())
    for name in (file, "parts/__init__.py", "parts/used.py", "site/installed_in_place/__init__.py"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("SIZE = 1")
    method = plugin("mine", line)
    before, other = identity(methods=method), identity()
    Path(file).write_text("SIZE = 2")
    assert identity(methods=method) != before
    assert identity() == other


def test_a_plugins_own_log_does_not_rerun_it():
    method = plugin("logs", "def later(self): open('calls.txt', 'a').write('.')")
    before = identity(methods=method)
    Path("calls.txt").write_text(".")
    assert identity(methods=method) == before


def test_a_file_that_a_setting_names_counts_by_its_content():
    edit("knn.py", "sharpness: float", "table: str = ''\n        sharpness: float")
    seen = set()
    for content in ("a", "b", "a"):
        Path("table.dat").write_text(content)
        seen.add(identity(config={"knn": {"table": "table.dat"}}))
    assert len(seen) == 2


def test_a_rules_code_counts():
    shutil.copy(OTHERS, "rule.py")
    before = identity(acquisition="rule.py")
    edit("rule.py", "np.argsort(-", "np.argsort(+")
    assert identity(acquisition="rule.py")[1] != before[1]


def test_prompts_count_for_plugins_and_for_methods_that_need_text():
    def with_prompt(prompt, method):
        dataset = load_table(Path("toy"), Path("cache"))
        first, *others = dataset.schema.concepts
        schema = replace(dataset.schema, concepts=(replace(first, prompts=(prompt,)), *others))
        return identity(datasets=replace(dataset, schema=schema), methods=method)

    reader = plugin("reader", "def later(self, data): return data.schema.prompts")
    assert with_prompt("a", reader) != with_prompt("b", reader)
    assert with_prompt("a", "prior") == with_prompt("b", "prior")


@pytest.mark.parametrize(
    "file",
    [
        "benchmark/_runner/execution/tasks.py",
        "benchmark/_backbones/encoders.py",
        "benchmark/_protocol/diagnostics.py",
        "benchmark/_inputs/assembly.py",
        "benchmark/_results/scoring.py",
        "datasets/_schema.py",
        "methods/_heads/dense.py",
        "metrics/_dci.py",
    ],
)
def test_an_edit_to_any_shared_package_reruns_every_cell(file, monkeypatch):
    before, read = identity(), Path.read_text
    edited = (ROOT / file).read_text("utf-8")
    monkeypatch.setattr(
        Path, "read_text", lambda *args, **more: read(*args, **more).replace(edited, "edited")
    )
    hashes.shared_code_hash.cache_clear()
    try:
        assert identity()[1] != before[1]
    finally:
        hashes.shared_code_hash.cache_clear()


def test_another_precision_is_another_row_and_other_weights_are_the_same_row():
    write_photos(Path("photos"), count=60)
    Path("encoder.py").write_text(WEIGHTED_ENCODER)
    np.save("weights.npy", np.eye(48))
    options = {"datasets": "photos", "methods": "black-box", "backbones": "encoder.py"}
    assert cell("fp32", **options).store != cell("bf16", **options).store
    row, setup = identity(**options)
    np.save("weights.npy", np.zeros((48, 48)))
    assert identity(**options)[0] == row
    assert identity(**options)[1] != setup
