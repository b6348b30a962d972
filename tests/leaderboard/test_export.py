"""Chosen tables and figures: as files, and as blocks of a Markdown page."""

import gzip
from pathlib import Path

import pandas as pd
import pytest
from made_up import cells, save, tool


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    rows = [
        cells(method, skill, dataset=dataset, **fields)
        for dataset in ("birds", "cells")
        for method, skill, fields in (
            ("mine", 1.5, {}),
            ("mine", 0.4, {"changed": {"k": 5}}),
            ("probe", 1, {}),
        )
    ]
    short = cells("short", dataset="birds", budgets=(40,))
    return save(tmp_path_factory.mktemp("export"), *rows, short)


def test_one_latex_table_spans_datasets(cli, runs):
    flags = (
        "--across --budget 40 --columns f1_concept,images --label tab:main --row probe --row mine*"
    )
    names = [
        "--name",
        "mine (k=5)=Ours, k=5",
        "--name",
        "birds=CUB",
        "--name",
        "f1_concept=Quality",
    ]
    assert cli("report", runs, "--export", "t.tex", *flags.split(), *names)[0] == 0
    text = Path("t.tex").read_text("utf-8")
    assert text.count(r"\begin{table}") == 1
    assert r"\label{tab:main}" in text
    assert r"\multicolumn{2}{c}{CUB} & \multicolumn{2}{c}{cells}" in text
    lines = [line.split(" & ") for line in text.splitlines() if line.count(" & ") == 4]
    assert [line[0] for line in lines] == ["Method", "probe", "mine", "Ours, k=5"]
    assert lines[0][1] == "Quality"
    assert lines[2][1].startswith(r"\textbf")
    assert lines[2][2] == "40"
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    Path("paper.tex").write_text(preamble + r"\begin{document}\input{t}\end{document}")
    assert "Overfull" not in tool("pdflatex", "-halt-on-error", "paper.tex")


def test_the_papers_rows_stand_below_and_unranked(cli, runs):
    rows = [cells(method, dataset="derma") for method in ("vh-cbm-active", "labo", "mine")]
    flags = "--export", "t.csv", "--columns", "f1_concept,f1_concept@40", "--published", "DINO"
    assert cli("report", save("derma", *rows), *flags)[0] == 0
    paper = pd.read_csv("t.csv", index_col="method")[3:]
    assert paper.f1_concept.to_dict() == {
        "vh-cbm-active (published, DINO)": 0.66,
        "labo (published)": 0.42,
    }
    assert paper[["f1_concept_rank", "f1_concept@40"]].isna().all(axis=None)
    for arguments, cause in ([runs], "no row"), (["derma", "--across"], "do not go with"):
        code, printed = cli("report", *arguments, *flags)
        assert code == 2
        assert cause in printed


def test_differences_from_a_baseline(cli, runs):
    common = "--dataset", "birds", "--columns", "f1_concept@100"
    cli("report", runs, "--export", "scores.csv", *common)
    cli("report", runs, "--export", "gaps.csv", "--baseline", "probe", *common)
    scores, gaps = (pd.read_csv(f"{name}.csv", index_col="method") for name in ("scores", "gaps"))
    scores = scores["f1_concept@100"]
    assert gaps["f1_concept@100"]["mine"] == pytest.approx(scores.mine - scores.probe, abs=2e-6)
    assert gaps["f1_concept@100_verdict"]["mine"] == "different"
    assert pd.isna(scores.short)


def test_a_row_from_another_budget_says_so(cli, runs):
    cli("report", runs, "--export", "t.md", "--dataset", "birds", "--budget", 100)
    assert "| short (budget 40) |" in Path("t.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--export t.tex --row mien", "no row 'mien'; did you mean 'mine'?"),
        ("--export t.tex --dataset bird", "no dataset 'bird'"),
        ("--export t.tex --columns f1_concepts", "no column 'f1_concepts'"),
        ("--export t.tex --columns f1_concept@70", "no budget 70"),
        ("--export t.tex --name absent=X", "'absent'"),
        ("--export t.tex --name mine", "write OLD=NEW"),
        ("--export t.tex --label a}b", "--label"),
        ("--export t.tex --budget many", "whole number"),
        ("--export t.tex --baseline mine*", "name one"),
        ("--export t.tex --x cost", "x does nothing"),
        ("--export t.tex --show ranking --dataset birds", "two datasets"),
        ("--export t.tex --show labels-needed --targets high", "--targets"),
        ("--export t.doc", "written as .tex or .md or .csv"),
        ("--export t.pdf --show interventions", "no interventions curve"),
        ("--export t.pdf --columns f1_task,brier", "one metric"),
        ("--store t.json", "must end in .gz"),
        ("--out t --row mine", "--row does nothing"),
    ],
)
def test_bad_choices_are_named_and_nothing_is_written(cli, runs, flags, message):
    code, printed = cli("report", runs, *flags.split())
    assert code == 2
    assert message in printed
    assert not list(Path().glob("t*"))


PAGE = """Before.

<!-- report
runs = ["stores/*.gz"]
columns = ["f1_concept", "brier@40"]
-->
stale
<!-- /report -->

```markdown
<!-- report
an example, not a block
-->
```

<!-- report
runs = ["stores/all.json.gz"]
show = "budget"
file = "curve.png"
-->
<!-- /report -->
After.
"""


def test_a_page_is_rebuilt_from_a_store(cli, runs):
    page = Path("docs/page.md")
    cli("report", runs, "--store", "docs/stores/all.json.gz")
    assert b"per_concept" not in gzip.decompress(Path("docs/stores/all.json.gz").read_bytes())
    page.write_text(PAGE, "utf-8")
    assert cli("report", "--into", page, "--check")[0] == 1
    assert page.read_text("utf-8") == PAGE
    assert cli("report", "--into", page)[0] == cli("report", "--into", page, "--check")[0] == 0
    text = page.read_text("utf-8")
    cli("report", runs, "--export", "direct.md", "--columns", "f1_concept,brier@40")
    assert Path("direct.md").read_text("utf-8") in text
    assert "stale" not in text
    assert text.startswith("Before.")
    assert text.endswith("After.\n")
    assert "an example" in text
    assert "](curve.png)" in text
    assert Path("docs/curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("colums = []\n--><!-- /report -->", "colums"),
        ("columns = [\n--><!-- /report -->", "line 2"),
        ("-->", "no closing"),
        ('runs = ["absent.gz"]\n--><!-- /report -->', "no such run"),
        ('runs = ["broken.gz"]\n--><!-- /report -->', "cannot be read"),
        ('show = "budget"\nfile = "../x.png"\n--><!-- /report -->', "below the page's folder"),
    ],
)
def test_a_bad_block_is_located_and_changes_no_page(cli, runs, block, message):
    good = "<!-- report\n--><!-- /report -->\n"
    Path("broken.gz").write_text("not a store")
    Path("good.md").write_text(good)
    Path("bad.md").write_text(f"Title\n<!-- report\n{block}\n{good}")
    code, printed = cli("report", runs, "--into", "good.md", "bad.md")
    assert code == 2
    assert "bad.md, block at line 2" in printed
    assert message in printed
    assert Path("good.md").read_text() == good
