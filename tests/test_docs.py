"""The manual's examples run, its links lead somewhere, and its tables are the stored results."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest
from support import ROOT

import benchmark
from benchmark._api import RunOptions
from benchmark._model.project import ProjectOptions
from benchmark._runner.options import Options

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = ("benchmark", "benchmark.datasets", "benchmark.methods", "benchmark.metrics")
REFERENCE = ROOT / "docs/api.md"


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def modules_with_examples():
    for folder in ("benchmark", "datasets", "leaderboard", "methods", "metrics"):
        for path in (ROOT / folder).rglob("*.py"):
            if b">>> " in path.read_bytes():
                parts = path.relative_to(ROOT / folder).with_suffix("").parts
                package = [] if folder == benchmark.__name__ else [folder]
                yield importlib.import_module(".".join(["benchmark", *package, *parts]))


def test_the_references_examples_run():
    outcome = doctest.testfile(str(REFERENCE), module_relative=False, encoding="utf-8")
    assert outcome.attempted
    assert not outcome.failed


def test_the_docstrings_examples_run():
    outcomes = [doctest.testmod(module) for module in modules_with_examples()]
    assert outcomes
    assert all(outcome.attempted and not outcome.failed for outcome in outcomes)


@pytest.mark.parametrize("package", PACKAGES)
def test_the_reference_has_every_public_name(package):
    named = set(re.findall(r"`(\w+)[`(]", prose(REFERENCE)))
    assert set(importlib.import_module(package).__all__) <= named


@pytest.mark.parametrize("package", PACKAGES)
def test_a_public_docstring_names_each_parameter(package):
    module, unnamed = importlib.import_module(package), []
    for public in (getattr(module, name) for name in module.__all__):
        members = vars(public) if inspect.isclass(public) else {}
        methods = (getattr(public, name, None) for name in members if not name.startswith("_"))
        for function in (each for each in (public, *methods) if is_documentable(each)):
            names = {*inspect.signature(function).parameters} - {"self", "options"}
            names |= {*RunOptions.__annotations__} if function is benchmark.run else set()
            names |= {*ProjectOptions.__annotations__} if function is benchmark.fit else set()
            words = set(re.findall(r"\w+", inspect.getdoc(function) or ""))
            unnamed += [f"{function.__qualname__}({name})" for name in names - words]
    assert not unnamed


def is_documentable(value):
    is_function = inspect.isfunction(value) or inspect.ismethod(value)
    return is_function and value.__module__.startswith("benchmark") and value.__name__[0] != "_"


def test_the_typed_options_are_those_of_a_run():
    assert RunOptions.__annotations__.keys() == Options.model_fields.keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = Path(page.parent, file) if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_every_table_is_what_the_stored_results_give(cli):
    code, printed = cli("report", "--into", *PAGES, "--check")
    assert code == 0, printed
