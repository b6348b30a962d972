"""The page of a real run, in a browser, against the run's CSV files."""

import csv
import shutil
from pathlib import Path
from urllib.parse import unquote, urlencode

import pandas as pd
import pytest
from made_up import LEAST_TYPE, smallest_type
from support import HOSTILE, results, write_table

import benchmark

NAME = "=<i>5$ & </script>_a_|b^{é}\\ 鳥$"
METHODS = ["lp-budget", "lp-budget/uncertainty", "class-lookup", "lp-all"]
LINES = """id => Chart.getChart(document.querySelector(`#${id} canvas`)).data.datasets
    .filter(each => each.rowId).map(each => [each.label, each.data])"""
TABLE = """id => [...document.querySelectorAll(`#${id} tbody tr`)].map(row => Object.fromEntries(
    [...row.cells].map((cell, n) => [row.closest("table").rows[0].cells[n].dataset.key,
        cell.querySelector("span").textContent])))"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Two datasets: one with hostile names, and one that passes for the paper's Derma."""
    root = tmp_path_factory.mktemp("page")
    hostile, derma = write_table(root / "hostile", names=HOSTILE), write_table(root / "derma")
    (hostile / "dataset.toml").write_text(f"name = '{NAME}'\nbackbone = '{HOSTILE[0]}'", "utf-8")
    options = {"seeds": 2, "budgets": [20, 60], "image_cost": 2, "jobs": 0, "cache_dir": root}
    options |= {"out": root / "out", "figures": False}
    benchmark.run(datasets=[hostile], methods=METHODS[:2], costly_metrics="never", **options)
    benchmark.run(datasets=[derma], methods=METHODS, **options | {"figures": True})
    return root / "out"


@pytest.fixture
def visit(page, out):
    def open_view(**choices):
        view = urlencode({"dataset": "derma (image cost 2)"} | choices)
        page.goto(f"{(out / 'index.html').as_uri()}#{view}")

    return open_view


@pytest.fixture(scope="module")
def means(out):
    derma = results(out).query("dataset == 'derma'")
    return derma.groupby(["method", "budget"]).mean(numeric_only=True)


def table(page, name):
    return pd.DataFrame(page.evaluate(TABLE, name)).replace("−", "-", regex=True)


def test_tables_follow_budget_metric_and_methods(page, visit, means):
    visit()
    assert "has the best concept F1" in page.inner_text("#findings")
    for budget in (20, 60):
        page.select_option("[name=budget]", str(budget))
        shown = table(page, "scores").set_index("method")
        for metric in ("f1_task", "f1_concept", "within_class_auc", "brier"):
            for method in METHODS[:2]:
                assert shown[metric][method] == f"{means[metric][method, budget]:.3f}"
    page.select_option("[name=metric]", "log_loss")
    losses = table(page, "scores").log_loss.astype(float)
    assert losses.is_monotonic_increasing
    assert len(losses) == len(METHODS)
    page.click("#methods summary")
    page.get_by_role("checkbox", name="lp-all").click()
    before = table(page, "scores")
    assert "lp-all" not in set(before.method)
    page.reload()
    pd.testing.assert_frame_equal(table(page, "scores"), before)
    saved = unquote(page.get_attribute("#scores a[download]", "href")).partition(",")[2]
    assert [row["method"] for row in csv.DictReader(saved.splitlines())] == list(before.method)
    page.go_back()
    page.wait_for_selector("#scores td:text('lp-all'), #scores span:text('lp-all')")


def test_curves_are_those_of_the_csv_files(page, visit, means, out):
    visit(tab="curves", metric="brier")
    for unit, column in (("cost", "cost"), ("images", "images_opened")):
        page.select_option("[name=x]", unit)
        lines = dict(page.evaluate(LINES, "budget-chart"))
        for method in METHODS[:2]:
            drawn, expected = pd.DataFrame(lines[method]), means.loc[method]
            assert list(drawn.x) == pytest.approx(list(expected[column]))
            assert list(drawn.y) == pytest.approx(list(expected.brier), abs=1e-5)
    stored = pd.read_csv(out / "interventions.csv").query(
        "method == 'lp-budget' and policy == 'random'"
    )
    drawn = pd.DataFrame(dict(page.evaluate(LINES, "intervention-chart"))["lp-budget"])
    expected = stored.groupby("share_corrected").f1_task
    assert list(drawn.y) == pytest.approx(list(expected.mean()), abs=1e-4)
    assert list(drawn.low) == pytest.approx(list(expected.min()), abs=1e-4)
    assert drawn.y.iloc[-1] == pytest.approx(means.intervention_full["lp-budget", 60], abs=1e-4)

    page.select_option("[name=supervision]", "full")
    assert [label for label, _ in page.evaluate(LINES, "budget-chart")] == ["lp-all"]
    page.locator("#budget-chart canvas").hover()
    tooltip = "Chart.getChart(document.querySelector('#budget-chart canvas')).tooltip"
    shown = page.wait_for_function(f"{tooltip}.body?.[0].lines[0]").json_value()
    assert shown.startswith(f"Brier: {means.brier['lp-all'].iloc[0]:.3f}")


def test_any_two_rows_compare_as_in_the_csv_files(page, visit, out):
    pairs = pd.read_csv(out / "differences.csv").query("table.str.startswith('derma')")
    for pair in pairs.query("metric == 'brier'").itertuples():
        visit(tab="compare", metric="brier", a=pair.other_row, b=pair.row)
        shown = table(page, "overall").set_index("metric").loc["Brier ↓"]
        assert float(shown.difference) == pytest.approx(-pair.difference, abs=6e-4)
        direction = "better" if pair.difference > 0 else "worse"
        assert shown.verdict == (direction if pair.verdict == "different" else pair.verdict)
    concepts = pd.read_csv(out / "concepts.csv").groupby(["table", "row", "concept"]).brier.mean()
    gaps = concepts[pair.table, pair.other_row] - concepts[pair.table, pair.row]
    shown = table(page, "by-concept").set_index("concept").difference.astype(float)
    assert shown.to_dict() == pytest.approx(gaps.to_dict(), abs=7e-4)


def test_sorting_survives_a_change_of_row(page, visit):
    visit(tab="concepts")
    page.click("#concepts th[data-key=roc_auc_concept] button")
    seen = set()
    for index in range(len(METHODS)):
        page.select_option("[name=a]", index=index)
        values = table(page, "concepts").roc_auc_concept.astype(float)
        assert values.is_monotonic_decreasing
        seen.add(tuple(values))
    assert len(seen) == len(METHODS)


def test_every_view_links_to_files_and_fits_a_phone(page, visit, out):
    page.set_viewport_size({"width": 375, "height": 700})
    linked = set()
    for tab in (
        "scores",
        "one",
        "curves",
        "compare",
        "concepts",
        "across",
        "published",
        "provenance",
    ):
        visit(tab=tab)
        assert page.get_attribute(f"nav [value={tab}]", "aria-pressed") == "true"
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        links = page.locator(".links a:visible:not([download])")
        linked |= set(links.evaluate_all("all => all.map(link => link.getAttribute('href'))"))
        assert page.locator("th:visible[title='']").count() == 0 or tab != "scores"
    assert all((out / file).exists() for file in linked)
    assert {"tables/leaderboard.tex", "tables/ranking.csv", "figures/budget.pdf"} <= linked
    kinds = {"budget", "acquisition", "calibration", "interventions", "importance", "quality-time"}
    for suffix in ("png", "pdf"):
        drawn = {path.stem.partition("_")[0] for path in out.glob(f"figures/*.{suffix}")}
        assert drawn == {*kinds, "stages", "coverage", "confusion"}


def test_the_page_is_one_file_in_which_text_stays_text(page, out):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    address = Path(shutil.copy(out / "index.html", "alone.html")).resolve().as_uri()
    page.goto(f"{address}#budget=7&metric=absent&tab=constructor&sort-scores=x")
    assert page.inner_text("#findings h2").startswith(NAME)
    assert smallest_type(page.text_content("#latex")) >= LEAST_TYPE
    for tab in ("Curves", "Compare", "Provenance", "Concepts"):
        page.get_by_role("button", name=tab, exact=True).click()
        assert page.locator("main b, main i").count() == 0
    assert set(HOSTILE) <= set(table(page, "concepts").concept)
    assert [url.partition("#")[0] for url in requests if not url.startswith("data:")] == [address]
