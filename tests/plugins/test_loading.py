"""Plugins from files and entry points, with helper modules of their own."""

import shutil
from pathlib import Path

import pytest
from support import KNN, OTHERS, ROOT, plugin, results

from benchmark._plugins import METHODS, PluginError, load_method, source_hash
from benchmark._runner import resolve_options
from benchmark._runner.entrants import find_entrants

MLP = ROOT / "docs/examples/mlp_head.py"
SIZED = """
import importlib, pickle
from benchmark.methods.prior import Prior
{}
class Sized(Prior):
    def sizes(self):
        import utils as late
        assert pickle.loads(pickle.dumps(late.Part)) is late.Part
        return utils.SIZE, late.SIZE, late.nested(), importlib.import_module("utils").SIZE
"""


def write_helpers(folder, size):
    Path(folder, "parts").mkdir(parents=True, exist_ok=True)
    Path(folder, "parts/deep.py").write_text(f"SIZE = {size}")
    Path(folder, "utils.py").write_text(
        f"SIZE = {size}\nclass Part: pass\n"
        "def nested():\n    from parts import deep\n    return deep.SIZE"
    )


def test_the_guides_examples_rank(run):
    assert KNN.read_text() in (ROOT / "docs/plugins.md").read_text()
    code, _ = run("--dataset", OTHERS, "--method", KNN, "--acquisition", OTHERS, "--metric", OTHERS)
    last = results().iloc[-1]
    assert code == 0 and (last.dataset, last.labels) == ("quadrants", 200)
    assert last.method == "knn/uncertain-images" and last.concept_accuracy > 0.65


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
    ("helpers", "imports"),
    [
        ("", "import utils"),
        ("src", "import sys; sys.path.insert(0, __file__ + '/../src'); import utils"),
    ],
)
def test_each_plugin_has_its_own_helpers_as_they_are_now(helpers, imports, monkeypatch):
    write_helpers(".", 0)
    monkeypatch.syspath_prepend(Path.cwd())
    for folder, size in (("a", 1), ("b", 2)):
        write_helpers(Path(folder, helpers), size)
        Path(folder, "method.py").write_text(SIZED.format(imports))
    first, second = (METHODS.resolve(f"{folder}/method.py") for folder in "ab")
    one, two = first.load()(), second.load()()
    assert (one.sizes(), two.sizes(), one.sizes()) == ((1,) * 4, (2,) * 4, (1,) * 4)
    write_helpers(Path("a", helpers), 3)
    assert (first.load()().sizes(), second.load()().sizes()) == ((3,) * 4, (2,) * 4)


def test_a_file_beside_a_plugin_hides_no_library():
    Path("numpy.py").write_text("raise ImportError")
    Path("random.py").write_text("raise ImportError")
    assert METHODS.resolve(plugin("mine", "import random")).load().random.random() < 1


def test_an_encoders_hash_is_the_one_that_release_1s_models_hold():
    Path("helper.py").write_text("SIZE = 1\n")
    Path("mine.py").write_text(
        "import helper\nfrom benchmark.methods import Method\nclass Mine(Method): pass\n"
    )
    assert source_hash(METHODS.resolve("mine.py")) == "bef79b12ea567504e6ade825a669397d"


def test_a_base_class_and_an_alias_are_no_plugins():
    base = "class Base(Method):\n    pass\n\nclass NearestNeighbours(Base)"
    source = KNN.read_text().replace("class NearestNeighbours(Method)", base)
    Path("knn.py").write_text(f"{source}\nAlias = NearestNeighbours")
    assert [entry.name for entry in METHODS.resolve_all("knn.py")] == ["knn"]
    Path("knn.py").write_text(source.replace("def predict", "def predicts"))
    with pytest.raises(PluginError, match="define predict"):
        load_method(METHODS.resolve("knn.py"))


def test_a_method_on_pixels_gets_a_backbone_if_it_embeds():
    def roles(line):
        method = plugin("pixels", f"needs = frozenset({{'pixels'}})\ndef later(self, data): {line}")
        options = resolve_options(methods=method)
        (entrant,), _ = find_entrants(options)
        return set(entrant.model_choices(None, options)[0])

    assert roles("data.models.cnn()") == {"cnn"}
    assert roles("data.models.embed(data.train.pixels)") == {"backbone", "cnn"}


def test_a_broken_file_leaves_the_others_usable(run, table):
    broken = plugin("broken", "import no_such_module")
    code, printed = run("--dataset", table, "--method", broken, "--method", "prior")
    assert code == 1 and "broken.py, line 7: ModuleNotFoundError" in printed and len(results()) == 2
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
    assert code == 1 and "method bad: missing: ModuleNotFoundError" in printed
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
        assert (
            expected(results().concept_accuracy).all() and results().disentanglement.notna().any()
        )
        Path("metric.py").write_text(OTHERS.read_text().replace("return 1 - np", "return -1 + np"))
