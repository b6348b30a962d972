import csv
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import HOSTILE, results, write_table

import benchmark
from benchmark.leaderboard._boards import Sample

NAME = "=<i>5$ & _a_|b^{é}\\ 鳥$"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Two datasets: one with hostile names, and one that passes for the paper's Derma."""
    root = tmp_path_factory.mktemp("report")
    hostile, derma = write_table(root / "hostile", names=HOSTILE), write_table(root / "derma")
    (hostile / "dataset.toml").write_text(
        f"name = '{NAME}'\nbackbone = '{HOSTILE[0]}'", encoding="utf-8"
    )
    methods = ["vh-cbm-active", "vh-cbm-random", "lp-budget", "lp-all", "prior"]
    options = {"seeds": 2, "rounds": 1, "jobs": 0, "cache_dir": root}
    benchmark.run(datasets=[hostile, derma], methods=methods, out=root / "out", **options)
    return root / "out"


def test_ranks_leave_out_full_supervision_and_the_prior(out):
    table = (
        pd.read_csv(out / "tables/leaderboard.csv").query("dataset == 'derma'").set_index("method")
    )
    ranked = table.drop(["lp-all", "prior"])
    assert table.loc[["lp-all", "prior"]].filter(like="_rank").isna().all(axis=None)
    assert (
        ranked.f1_concept_rank[ranked.f1_concept.idxmax()]
        == 1
        == ranked.ecce_r_rank[ranked.ecce_r.idxmin()]
    )
    assert (
        (table.f1_concept_low < table.f1_concept) & (table.f1_concept < table.f1_concept_high)
    ).all()
    by_seed = results(out).query("dataset == 'derma' and method == 'lp-budget' and budget == 100")
    assert table.f1_concept["lp-budget"] == pytest.approx(by_seed.f1_concept.mean(), abs=1e-6)
    assert "vh-cbm-random" not in (out / "tables/table2.md").read_text(encoding="utf-8")


def test_pairing_finds_a_small_steady_difference():
    shared, own = np.random.RandomState(0).randn(2, 200) * 0.05

    def sample(values, noise):
        return Sample(dict(enumerate(values)), {n: value + noise for n, value in enumerate(values)})

    base = sample([0.7, 0.8, 0.9], shared)
    assert not sample([0.71, 0.811, 0.909], shared).is_tied_with(base)
    assert sample([0.71, 0.811, 0.909], own).is_tied_with(base)
    assert sample([0.75, 0.78, 0.91], shared).is_tied_with(base)


def test_report_merges_runs_from_records_alone(cli, run, table, out):
    run("--dataset", table, "--method", "prior", "--out", "whole")
    run("--dataset", table, "--method", "prior", "--out", "part", "--max-images", 200)
    for path in Path().rglob("*.npz"):
        path.unlink()
    code, printed = cli("report", "whole", "part", "whole", "--out", "merged", "--no-figures")
    assert code == 0 and len(results("merged")) == 4
    assert "## toy\n" in printed and "## toy (subsample of 200)" in printed
    assert cli("report", "nowhere")[0] == cli("report", table)[0] == 2


def test_every_figure_is_drawn_in_both_formats(out):
    kinds = {
        "budget",
        "acquisition",
        "calibration",
        "interventions",
        "importance",
        "quality-time",
        "stages",
    }
    for suffix in ("png", "pdf"):
        assert {
            path.stem.partition("_")[0] for path in (out / "figures").glob(f"*.{suffix}")
        } == kinds


def test_text_stays_text_in_csv_and_markdown(out):
    for path in out.rglob("*.csv"):
        cells = {
            cell
            for row in csv.reader(path.read_text(encoding="utf-8").splitlines())
            for cell in row
        }
        assert f"'{NAME}" in cells and not any(cell.startswith("=") for cell in cells), path
    assert {HOSTILE[0], "'=1+1"} <= set(pd.read_csv(out / "concepts.csv").concept)
    for path in out.rglob("*.md"):
        text = path.read_text(encoding="utf-8")
        assert r"\<b\>50% \& \_x\_\|y" in text and "<i>" not in text, path


def test_latex_compiles(out):
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("pdflatex is not on PATH")
    folder = shutil.copytree(out / "tables", "tables")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], cwd=folder, check=True, stdin=subprocess.DEVNULL
    )
    assert r"\textless{}b\textgreater{}50\% \& \_x\_\textbar{}y" in Path(
        "tables/table4.tex"
    ).read_text(encoding="utf-8")


def test_the_page_works_offline(out, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(shutil.copy(out / "index.html", "alone.html")).resolve().as_uri())
    hostile, derma = page.locator("section").all()
    assert (
        hostile.locator("h2").inner_text() == NAME and page.locator("main b, main i").count() == 0
    )

    def column(section, position):
        return section.locator(f"tbody tr:visible td:nth-child({position})").all_inner_texts()

    for descending in (False, True):
        derma.locator("th button:visible", has_text="F1(C)").click()
        values = [float(text[:5]) for text in column(derma, 4)]
        assert values == sorted(values, reverse=descending) and len(values) == 5
    hostile.get_by_text("Per concept").click()
    assert column(hostile, 1)[:2] == list(HOSTILE)
    page.select_option("[name=supervision]", "full")
    assert column(derma, 1) == ["lp-all"]
    page.select_option("[name=backbone]", HOSTILE[0])
    assert column(derma, 1) == []
    derma.get_by_role("button", name="Published").click()
    assert (
        set(column(derma, 2)) == {"published"}
        and not hostile.get_by_role("button", name="Published").count()
    )
    page.select_option("[name=dataset]", "2")
    assert hostile.is_hidden() and derma.is_visible()
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
