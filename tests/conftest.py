import os
import shutil

import pytest
from support import write_table

from benchmark._cli import main

# The tests build their own tiny models. Real ones run in the gate environment.
os.environ["HF_HUB_OFFLINE"] = "1"


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(autouse=True)
def _own_directory_and_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CBM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("CBM_DATA_DIR", raising=False)


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return its exit code and all that it printed."""

    def call(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return code, printed.out + printed.err

    return call


@pytest.fixture
def run(cli):
    """A small `run` in this process. Later flags replace these."""
    small = "--seeds 1 --rounds 1 --jobs 0 --no-figures --costly-metrics never --devices cpu"
    return lambda *arguments: cli("run", *small.split(), *arguments)


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "toy")


@pytest.fixture(scope="session")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="session")
def browser(playwright):
    """Chromium, or the browser that CBM_BROWSER names, as `tox -e firefox` does."""
    name = os.environ.get("CBM_BROWSER", "chromium")
    programs = {"chromium": ["chromium", "google-chrome"], "firefox": ["firefox"]}[name]
    path = os.environ.get(name.upper()) or next(filter(None, map(shutil.which, programs)), "")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    if name == "firefox":
        # Playwright's profile has updates and usage reports off.
        return playwright.firefox.launch(channel="moz-firefox", executable_path=path)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    return playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context() as context:
        opened = context.new_page()
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
    assert not errors
