"""The manual's examples run, its links lead somewhere, and its tables are the stored results."""

import doctest
import importlib
import re
from pathlib import Path

import pytest
from support import ROOT
from surface import PACKAGES

import benchmark

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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
    assert outcome.attempted and not outcome.failed


def test_the_docstrings_examples_run():
    outcomes = [doctest.testmod(module) for module in modules_with_examples()]
    assert outcomes and all(outcome.attempted and not outcome.failed for outcome in outcomes)


@pytest.mark.parametrize("package", PACKAGES)
def test_the_reference_has_every_public_name(package):
    named = set(re.findall(r"`(\w+)[`(]", prose(REFERENCE)))
    assert set(importlib.import_module(package).__all__) <= named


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
