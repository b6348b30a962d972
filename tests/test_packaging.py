"""Light commands, the wheel, and living beside other packages called `datasets`."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, python

import benchmark

FOLDERS = ("benchmark", "datasets", "leaderboard", "methods", "metrics")


@pytest.mark.parametrize(
    "command", [["--help"], ["list"], ["report", "stored"], ["compare", "stored", "stored"]]
)
def test_light_commands_never_import_torch(command):
    shutil.copytree(ROOT / "tests/stored/1/run", "stored")
    code = f"""
import sys
from benchmark._cli import main
try: code = main({command + ["--no-figures"] * (command[0] == "report")})
except SystemExit as stop: code = stop.code
print(code, 'torch' in sys.modules)"""
    assert python(code).endswith("0 False")


def test_the_wheel_holds_every_file_under_one_package():
    for name in FOLDERS:
        shutil.copytree(
            ROOT / name,
            Path("source", name),
            ignore=shutil.ignore_patterns("__pycache__", "build", "*.egg-info"),
        )
    sources = {path.relative_to("source").as_posix() for path in Path("source").rglob("*.*")}
    sources -= {"metrics/pyproject.toml", *(name for name in sources if name.endswith(".md"))}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "source"], check=True
    )
    packed = zipfile.ZipFile(next(Path("source/dist").glob("*.whl"))).namelist()
    expected = {name if name.startswith("benchmark/") else f"benchmark/{name}" for name in sources}
    assert {name for name in packed if ".dist-info/" not in name} == expected


def test_in_the_checkout_hugging_faces_datasets_is_not_shadowed():
    code = (
        "import benchmark.datasets as b, datasets as d; print(b.__file__, d.load_dataset.__name__)"
    )
    assert python(code, cwd=ROOT) == f"{ROOT / 'datasets/__init__.py'} load_dataset"


def test_in_the_checkout_models_load_without_hugging_faces_datasets(tmp_path):
    code = f"""
import sys, pathlib, importlib.machinery, importlib.metadata as metadata
import benchmark
find, distribution = importlib.machinery.PathFinder.find_spec, metadata.Distribution.from_name
importlib.machinery.PathFinder.find_spec = lambda name, path=None, target=None: find(
    name, sys.path[-1:] if name == "datasets" else path, target)
metadata.Distribution.from_name = lambda name: distribution(name.replace("datasets", "absent"))
sys.path.insert(0, "tests")
import datasets, tiny_models
from benchmark._inputs import Features
from benchmark._backbones import Runtime, locate
folder = pathlib.Path({str(tmp_path)!r})
features = Features(locate(tiny_models.siglip(folder / "model")), Runtime(), folder)
print(hasattr(datasets, "load_dataset"), features.of_texts(["red"])[0].shape)"""
    assert python(code, cwd=ROOT) == "False (1, 32)"


def test_a_researchers_own_modules_do_not_shadow_ours():
    for name in FOLDERS[1:]:
        Path(f"{name}.py").write_text("raise SystemExit('shadowed')")
    code = "import sys, benchmark.metrics as m; print(m.ece1([1], [0.5]), 'torch' in sys.modules)"
    assert python(code) == "0.5 False"


def test_the_metrics_are_a_package_by_themselves():
    shutil.copytree(ROOT / "metrics", "source", ignore=shutil.ignore_patterns("build", "*-info"))
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "source"], check=True
    )
    wheel = next(Path("source/dist").glob(f"cbm_metrics-{benchmark.__version__}-*.whl"))
    zipfile.ZipFile(wheel).extractall("site")
    assert {p.name for p in Path("site/cbm_metrics").iterdir()} == {
        p.name for p in (ROOT / "metrics").glob("*.py*") if p.suffix != ".toml"
    }
    code = """
import sys
sys.path.insert(0, "site")
import cbm_metrics
assert all(hasattr(cbm_metrics, name) for name in cbm_metrics.__all__)
truth = [[0, 1], [1, 0]] * 20
scores = cbm_metrics.evaluate(truth, truth, [0, 1] * 20, costly={costly})
print(scores["f1_concept"].value, "disentanglement" in scores)
assert not sys.modules.keys() & {{"benchmark", "torch", "pydantic", *{absent}}}"""
    assert python(code.format(absent=["sklearn", "pandas"], costly=False)) == "1.0 False"
    assert python(code.format(absent=[], costly=True)) == "1.0 True"


def test_planning_every_method_imports_no_library_that_only_a_fit_needs():
    code = """
import sys
from benchmark._runner import resolve_options
from benchmark._runner.planning.plan import Planner
Planner(resolve_options(all=True), "fp32")
print(sys.modules.keys() & {"torchvision", "sklearn", "transformers", "gpytorch"})"""
    assert python(code) == "set()"
