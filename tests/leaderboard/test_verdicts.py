"""A verdict belongs to the run, and the page, tables and figures say the same."""

import csv
from pathlib import Path
from urllib.parse import unquote, urlencode

import numpy as np
import pandas as pd
import pytest
from made_up import LEAST_TYPE, cell, cells, letters, save, smallest_type, table_csv

from benchmark._results import Score
from benchmark.leaderboard import Selection, read_boards, report
from benchmark.leaderboard._boards import columns
from benchmark.leaderboard._boards.findings import findings
from benchmark.leaderboard._boards.style import looks
from benchmark.leaderboard._figures import figures
from benchmark.leaderboard._page import data

SKILLS = {
    "vh-cbm-focus": 1.6,
    "vh-cbm-focus/random": 1.0,
    "lp-class": 1.3,
    "lp-class/focus": 1.5,
    "lp-budget": 0.9,
    "class-lookup": 0.4,
    "prior": 0.0,
}
DRAWN = """id => Chart.getChart(document.querySelector(`#${id} canvas`)).data.datasets
    .filter(each => each.rowId).map(each => each.label)"""


def early_bird(dataset):
    """Best at budget 40, and worst at 100."""
    skills = iter([3.0, 0.1] * 5)

    def edit(step):
        noise = np.random.RandomState(0).randn(*step["concept_scores"].shape)
        step["concept_scores"] = next(skills) * step["concept_scores"] / 20 + noise

    return cells("early", skill=20, seeds=5, dataset=dataset, edit=edit)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root = tmp_path_factory.mktemp("verdicts")
    rows = [cells(name, skill, 5, dataset=d) for name, skill in SKILLS.items() for d in "ab"]
    others = [cells(f"other-method-{n}", 0.5 + n / 50, 5, dataset="a") for n in range(14)]
    run = save(root / "run", *rows, *others, early_bird("a"), early_bird("b"))
    report([run], root / "elsewhere")
    return root / "elsewhere"


@pytest.fixture
def visit(page, out):
    return lambda **view: page.goto(f"{(out / 'index.html').as_uri()}#{urlencode(view)}")


def test_a_rows_verdict_is_the_same_whatever_rows_are_shown(cli, out):
    whole = table_csv(out).query("dataset == 'a'")
    assert {"different", "not significant"} <= set(whole.f1_concept_verdict)
    rows = ["--row", "lp-class*", "--row", "lp-budget"]
    assert cli("report", out.parent / "run", "--dataset", "a", *rows, "--export", "few.csv")[0] == 0
    few = pd.read_csv("few.csv").set_index("method").filter(regex="_(verdict|rank)$")
    pd.testing.assert_frame_equal(few, whole.loc[few.index, few.columns], check_dtype=False)
    pairs = pd.read_csv(out / "differences.csv").query("table == 'a' and metric == 'f1_concept'")
    against_best = pairs.query("other_row == 'vh-cbm-focus, net'").set_index("row").verdict
    for method in few.index:
        assert against_best[f"{method}, net"] == few.f1_concept_verdict[method]


def test_models_and_rules_are_ranked_apart(out):
    models = table_csv(out, "models").query("dataset == 'b'")
    assert not {"vh-cbm-focus", "lp-class/focus"} & set(models.index)
    assert models.f1_concept_rank["lp-class"] == 1
    rules = table_csv(out, "rules").query("dataset.str.startswith('b')")
    assert rules.dataset.to_dict() == {
        "lp-class/focus": "b: lp-class",
        "lp-class": "b: lp-class",
        "vh-cbm-focus": "b: vh-cbm-focus",
        "vh-cbm-focus/random": "b: vh-cbm-focus",
    }
    assert list(rules.query("f1_concept_rank == 1").index) == ["lp-class/focus", "vh-cbm-focus"]
    assert "Under random annotation, lp-class has the best" in (out / "leaderboard.md").read_text(
        "utf-8"
    )


def test_one_failed_seed_leaves_only_its_own_method_in_doubt():
    failed = cell("unlucky", 1, 2.0).model_copy(update={"steps": [], "error": "out of memory"})
    rows = [cells(name, 2.0, 4) for name in ("first", "second")]
    run = save("run", *rows, cells("class-lookup", 0.2, 4), [cell("unlucky", 0, 1.5), failed])
    against_lookup = next(s for s in findings(read_boards([run])[0], 100) if "class-lookup," in s)
    assert "2 of the 3 methods beat it significantly" in against_lookup
    assert against_lookup.endswith("to tell for unlucky.")


def test_scores_that_tell_more_of_the_class_than_true_concepts_are_marked():
    def with_gain(name, gain):
        noise = gain + 0.01 * np.random.RandomState(0).randn(200)
        records = cells(name)
        for record in records:
            record.steps[-1].metrics["task_gain"] = Score(value=gain, resampled=noise.tolist())
        return records

    text = report(
        [save("run", with_gain("leaky", 0.05), with_gain("near", 0.01))], Path("out"), figures=False
    )
    assert "leaky ‡" in text
    assert "near ‡" not in text
    assert "‡ has concept scores that tell more" in text
    assert set(table_csv("out").index) == {"leaky", "near"}


def test_every_table_is_set_in_seven_points_or_more(out):
    tables = [path for path in out.glob("tables/*.tex") if path.stem != "all"]
    text = "\n\\clearpage\n".join(path.read_text("utf-8") for path in tables)
    assert smallest_type(text) >= LEAST_TYPE


def test_every_letter_of_a_figure_is_on_its_page(out):
    drawn = list(out.glob("figures/*_1-a.pdf"))
    assert {path.stem.partition("_")[0] for path in drawn} >= {"calibration", "quality-time"}
    for path in drawn:
        for page, letter in letters(path):
            assert 0 <= letter.x0 <= letter.x1 <= page.width, (path.name, letter)
            assert 0 <= letter.y0 <= letter.y1 <= page.height, (path.name, letter)


def test_grey_curves_stay_within_their_axes_and_a_look_is_one_rows(out):
    board = read_boards([out.parent / "run"])[0]
    for axes in figures._calibration([board], Selection()).axes:
        heights = np.concatenate(axes.collections[0].get_segments())[:, 1]
        assert axes.get_ylim()[0] <= heights.min() <= heights.max() <= axes.get_ylim()[1]
    assert len(set(looks(board).values())) == len(board.rows)
    assert looks(board.only(board.rows[:3])) == looks(board)


def test_the_whole_page_follows_the_chosen_budget_and_metric(page, visit):
    visit(tab="across", budget=40, metric="brier")
    said = page.inner_text("#findings")
    assert "early has the best Brier" in said
    assert "Across the datasets, early has the best mean rank in Brier" in said
    assert page.inner_text("#ranking tbody td").startswith("early")
    for tab in ("scores", "compare", "concepts"):
        visit(tab=tab, budget=40)
        assert page.locator(".links a:visible:not([download])").count() == 0
    visit(tab="concepts", budget=40, a="early, net")
    assert float(page.locator("#concepts tbody td").nth(1).inner_text()) > 0.9
    visit(tab="concepts", budget=100, a="early, net")
    assert float(page.locator("#concepts tbody td").nth(1).inner_text()) < 0.7


def test_a_chart_draws_its_rows_or_says_why_not(page, visit):
    visit(tab="curves", dataset="b", budget=40)
    assert "lp-class" in page.evaluate(DRAWN, "calibration-chart")
    assert "--costly-metrics every" in page.inner_text("#intervention-chart .empty")
    assert "prior" not in page.evaluate(DRAWN, "budget-chart")
    assert "prior, the floor" in page.inner_text("#budget-chart .empty")


@pytest.mark.parametrize(("tab", "box"), [("curves", "needed"), ("across", "ranking")])
def test_a_views_csv_keeps_bounds_and_ranges(page, visit, tab, box):
    visit(tab=tab)
    shown = page.locator(f"#{box} tbody td > span").all_inner_texts()
    worded = {text for text in shown if text.startswith(("≤", ">")) or " to " in text}
    saved = unquote(page.get_attribute(f"#{box} a[download]", "href")).partition(",")[2]
    assert worded
    assert worded <= {field for line in csv.reader(saved.splitlines()) for field in line}


def test_the_view_as_latex_has_its_figures(page, visit):
    visit(budget=40)
    text = page.text_content("#latex")
    assert page.locator("#scores .rank-1").first.inner_text() in text
    assert "budget 40" in text
    assert smallest_type(text) >= LEAST_TYPE


def test_on_a_phone_headings_stay_and_sorting_keeps_the_focus(page, visit):
    page.set_viewport_size({"width": 375, "height": 600})
    visit()
    page.focus("#scores th[data-key=brier] button")
    for order in ("ascending", "descending"):
        page.keyboard.press("Enter")
        assert page.get_attribute("#scores th[data-key=brier]", "aria-sort") == order
    page.evaluate("document.querySelector('#scores .scroll').scrollTop = 400")
    heading, box = (
        page.locator(f"#scores {part}").first.bounding_box() for part in ("th", ".scroll")
    )
    assert page.locator("#scores tbody tr").first.bounding_box()["y"] < box["y"]
    assert heading["y"] == pytest.approx(box["y"], abs=2)


def test_a_long_table_tests_each_row_against_the_best(page, monkeypatch):
    folder = save("run", *(cells(method, skill) for method, skill in SKILLS.items()))
    report([folder], Path("all"), figures=False)
    for module in (columns, data):
        monkeypatch.setattr(module, "MOST_ROWS_FOR_ALL_PAIRS", 3)
    report([folder], Path("long"), figures=False)
    every, some = (
        pd.read_csv(f"{out}/differences.csv").query("metric == 'brier'") for out in ("all", "long")
    )
    assert set(some.other_row) == {"vh-cbm-focus, net"}
    assert len(every) > len(some) == len(SKILLS) - 1
    assert table_csv("long").brier_verdict.equals(table_csv("all").brier_verdict)

    def sentence(first, second):
        view = urlencode({"tab": "compare", "metric": "brier", "a": first, "b": second})
        page.goto(f"{Path('long/index.html').resolve().as_uri()}#{view}")
        return page.inner_text("#verdict")

    gap = some.set_index("row").difference["lp-budget, net"]
    assert f"worse than vh-cbm-focus in Brier: +{gap:.3f}" in sentence(
        "lp-budget, net", "vh-cbm-focus, net"
    )
    assert f"better than lp-budget in Brier: −{gap:.3f}" in sentence(
        "vh-cbm-focus, net", "lp-budget, net"
    )
    assert "use report --baseline" in sentence("lp-class, net", "lp-budget, net")
    column = read_boards([folder])[0].column("brier", 100)
    second, third = column.ranking[1:3]
    expected = column.samples[third].mean - column.samples[second].mean
    assert column.difference(third, second).mean == pytest.approx(expected)
