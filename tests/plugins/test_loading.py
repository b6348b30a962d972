"""Plugins from files and entry points, with helper modules of their own."""

import importlib
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import KNN, OTHERS, ROOT, plugin, results

from benchmark._plugins import METHODS, PluginError, load_method
from benchmark._plugins.helpers import plugin_files, text_hash
from benchmark._results.reading import read_records
from benchmark._runner import resolve_options
from benchmark._runner.planning.entrants import find_entrants

MLP = ROOT / "docs/examples/mlp_head.py"
SIZED = """
from benchmark.methods.prior import Prior
{}
class Sized(Prior):
    def size(self):
        {}
        return utils.SIZE
"""


def write_plugin(folder, size, early, late="", helpers=""):
    Path(folder, helpers).mkdir(parents=True, exist_ok=True)
    Path(folder, helpers, "utils.py").write_text(f"SIZE = {size}")
    Path(folder, f"{folder}.py").write_text(SIZED.format(early, late))
    return f"{folder}/{folder}.py"


def size_of(file):
    return METHODS.resolve(file).load()().size()


@pytest.fixture
def scripts_utils(monkeypatch):
    Path("utils.py").write_text("SIZE = 0")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "utils", raising=False)
    yield importlib.import_module("utils")
    del sys.modules["utils"]


def test_the_guides_examples_rank(run):
    assert KNN.read_text() in (ROOT / "docs/plugins.md").read_text()
    code, _ = run("--dataset", OTHERS, "--method", KNN, "--acquisition", OTHERS, "--metric", OTHERS)
    last = results().iloc[-1]
    assert code == 0
    assert (last.dataset, last.labels) == ("quadrants", 200)
    assert last.method == "knn/uncertain-images"
    assert last.concept_accuracy > 0.65


def test_an_mlp_head_gets_its_own_curve_and_a_stand_in_gets_none(run, table):
    shutil.copy(MLP, "mlp.py")
    stand_in = KNN.read_text().replace("probabilities(votes)", "probabilities(1 - votes)")
    Path("knn.py").write_text(stand_in)
    methods = "--method=mlp.py", "--method=knn.py"
    assert run("--dataset", table, *methods, "--budgets=100", "--costly-metrics=last")[0] == 0
    rows = results().set_index("method")
    mlp = rows.loc["mlp-head"]
    assert mlp.f1_task == mlp.intervention_none < mlp.intervention_random < mlp.intervention_full
    assert mlp.intervention_full > 0.98
    assert rows.loc["knn"].filter(regex="^intervention_|nec").isna().all()


@pytest.mark.parametrize(
    ("early", "late", "helpers"),
    [
        ("import utils", "", ""),
        ("from . import utils", "", ""),
        ("", "from . import utils", ""),
        ("import sys; sys.path.insert(0, __file__[:-4] + 'src'); import utils", "", "src"),
    ],
)
def test_each_plugin_has_its_own_helpers_as_they_are_now(early, late, helpers):
    first, second = (write_plugin(n, size, early, late, helpers) for size, n in enumerate("ab", 1))
    assert [size_of(first), size_of(second), size_of(first)] == [1, 2, 1]
    write_plugin("a", 3, early, late, helpers)
    assert [size_of(first), size_of(second)] == [3, 2]


def test_a_scripts_own_module_is_never_replaced_or_taken_for_a_helper(scripts_utils):
    assert size_of(write_plugin("a", 1, "from . import utils")) == 1
    METHODS.resolve(write_plugin("b", 2, "")).load()
    for imports in (("import utils", ""), ("", "import utils")):
        with pytest.raises(PluginError, match=r"import it with: from \. import utils"):
            METHODS.resolve(write_plugin("c", 3, *imports))
    assert sys.modules["utils"] is scripts_utils


def test_a_late_import_never_gets_another_plugins_helper(run, table):
    files = write_plugin("a", 1, "", "import utils"), write_plugin("b", 2, "import utils")
    code, printed = run("--dataset", table, *(f"--method={file}" for file in files))
    assert code == 2
    assert "from . import utils" in printed


def test_a_file_beside_a_plugin_hides_no_library():
    Path("numpy.py").write_text("raise ImportError")
    Path("random.py").write_text("raise ImportError")
    assert METHODS.resolve(plugin("mine", "import random")).load().random.random() < 1


def test_a_plugins_hash_is_the_one_that_saved_models_hold():
    Path("helper.py").write_text("SIZE = 1\n")
    Path("mine.py").write_text(
        "import helper\nfrom benchmark.methods import Method\nclass Mine(Method): pass\n"
    )
    assert text_hash(plugin_files(Path("mine.py").resolve())) == "bef79b12ea567504e6ade825a669397d"


def test_a_base_class_and_an_alias_are_no_plugins():
    base = "class Base(Method):\n    pass\n\nclass NearestNeighbours(Base)"
    source = KNN.read_text().replace("class NearestNeighbours(Method)", base)
    Path("knn.py").write_text(f"{source}\nAlias = NearestNeighbours")
    assert [entry.name for entry in METHODS.resolve_all("knn.py")] == ["knn"]
    Path("knn.py").write_text(source.replace("def predict", "def predicts"))
    with pytest.raises(PluginError, match="define predict"):
        load_method(METHODS.resolve("knn.py"))


@pytest.mark.parametrize(
    ("needs", "roles"),
    [("", set()), ("Need.CNN", {"cnn"}), ("Need.IMAGE_TEXT_MODEL", {"backbone"})],
)
def test_a_method_on_pixels_gets_the_models_that_it_declares(needs, roles):
    body = f"from benchmark.methods import Need\nneeds = {{Need.PIXELS, {needs}}}\nembed = 1"
    options = resolve_options(methods=plugin("pixels", body))
    (entrant,), _ = find_entrants(options)
    assert set(entrant.model_choices(None, options)[0]) == roles


@pytest.mark.parametrize(
    ("use", "need"), [("cnn()", "CNN"), ("embed(data.train.pixels)", "IMAGE_TEXT_MODEL")]
)
def test_an_undeclared_model_is_refused_with_the_line_to_write(cli, run, use, need):
    fit = f"def fit(self, data): data.models.{use}; super().fit(data)"
    method = plugin("pixels", f"needs = {{'pixels'}}\n{fit}")
    line = f"needs = {{Need.PIXELS, Need.{need}}}"
    assert line in run("--method", method, "--max-images=30")[1]
    assert line in cli("check-plugin", method)[1]
    method = plugin("pixels", f"from benchmark.methods import Need\n{line}\n{fit}")
    assert cli("check-plugin", method)[0] == 0


def test_a_method_with_its_own_network_is_credited_to_no_model(run):
    assert run("--method", plugin("own", "needs = {'pixels'}"), "--max-images=30")[0] == 0
    assert set(results().backbone) == set(results().models) == {"none"}


def test_a_method_and_a_metric_are_each_one_declaration(run, table):
    about = "About(role=Role.FLOOR, citation='Ours, 2026', presets={'light': {'c': 0.5}})"
    body = f"from benchmark.methods import About, Role\nabout = {about}"
    declared = "resample=True, description='Right answers.', tables=('leaderboard',), files=()"
    Path("metric.py").write_text(
        OTHERS.read_text()
        .replace("compute=accuracy, ", f"compute=accuracy, {declared}, ")
        .replace(", files=())", ")")
    )
    methods = plugin("floor", body, "LpBudget", "linear_probe"), plugin("heir", "")
    assert (
        run("--dataset", table, "--metric=metric.py", *(f"--method={m}" for m in methods))[0] == 0
    )
    (floor,) = (record for record in read_records([Path("results")]) if record.method == "floor")
    assert (floor.config["c"], floor.changed, floor.citation) == (0.5, {}, "Ours, 2026")
    board = pd.read_csv("results/tables/leaderboard.csv").set_index("method")
    assert board.index.tolist() == ["heir", "floor"]
    assert (board.concept_accuracy_low < board.concept_accuracy).all()
    assert "Right answers." in Path("results/index.html").read_text("utf-8")


def test_a_broken_file_leaves_the_others_usable(run, table):
    broken = plugin("broken", "import no_such_module")
    code, printed = run("--dataset", table, "--method", broken, "--method", "prior")
    assert code == 1
    assert "broken.py, line 7: ModuleNotFoundError" in printed
    assert len(results()) == 2
    assert run("--dataset", table, "--method", broken)[0] == 2


def test_entry_points_of_an_installed_package(cli, run, table, monkeypatch):
    Path("my_methods.py").write_text(KNN.read_text())
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    points = "[cbm_benchmark.methods]\nknn = my_methods:NearestNeighbours\nbad = missing:Thing\n"
    Path("mine-1.dist-info/entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(vars(METHODS), "entries", type(METHODS).entries.func(METHODS))
    assert "knn (from my_methods)" in cli("list")[1]
    code, printed = run("--dataset", table, "--method=knn", "--method=bad", "--rounds=0")
    assert code == 1
    assert "method bad: missing: ModuleNotFoundError" in printed
    Path("my_methods.py").write_text(KNN.read_text().replace("20.0", "0.0"))
    assert results().roc_auc_concept[0] > 0.8
    assert run("--dataset", table, "--method=knn", "--rounds=0")[0] == 0
    assert results().roc_auc_concept.tolist() == [pytest.approx(0.5, abs=0.1)]


def test_metrics_are_added_to_a_finished_run_without_its_data(cli, run, table):
    run("--dataset", table, "--method", "lp-budget")
    table.rename("moved")
    Path("metric.py").write_text(OTHERS.read_text())
    for expected in (lambda value: value > 0.7, lambda value: value < -0.7):
        assert cli("report", "results", "--metric", "metric.py", "--no-figures")[0] == 0
        assert expected(results().concept_accuracy).all()
        assert results().disentanglement.notna().any()
        Path("metric.py").write_text(OTHERS.read_text().replace("return 1 - np", "return -1 + np"))
