"""Tables, CSV files and figures, from records with known properties."""

import csv
import re
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import cell, cells, save, table_csv, tool, truth
from support import HOSTILE, results

from benchmark._results import RunLog
from benchmark.leaderboard import REPORT_FILES, read_boards, report
from benchmark.leaderboard._boards.selection import Selection
from benchmark.leaderboard._figures import figures

DATASET = "=<i>5$ & _a_|b^{é}\\ 鳥$"
LONG = [f"{'long-name-' * 5}{middle}{'-long-name' * 5}-{end}" for middle, end in ("xa", "xb", "ya")]
NAMES = [*LONG, "_baseline", "モデル", "Метод", *HOSTILE]


@pytest.fixture
def reported(cli):
    """Writes the rows' report into `run`, and returns what it printed."""

    def write(*rows, flags=()):
        code, printed = cli("report", save("run", *rows), "--no-figures", *flags)
        assert code == 0, printed
        return printed

    return write


def test_controls_and_full_supervision_are_outside_the_ranking(reported):
    printed = reported(
        cells("good", 1.5),
        cells("class-lookup", 0.3, bypasses_concepts=True),
        cells("prior/uncertainty", 3),
        cells("true-concepts", 9, budgets=(500,), supervision="full"),
        cells("lp-all", 2, budgets=(500,), supervision="full"),
    )
    table = table_csv("run")
    assert table.f1_concept_rank.dropna().to_dict() == {"good": 1, "class-lookup": 2}
    assert table.brier_rank["good"] == 1
    assert table.f1_concept_verdict["class-lookup"] == "different"
    assert (table.f1_concept_low < table.f1_concept)["good"]
    by_seed = results("run").query("method == 'good' and budget == 100")
    assert table.f1_concept["good"] == pytest.approx(by_seed.f1_concept.mean(), abs=1e-6)
    assert "class-lookup §" in printed
    assert "§ has a path around the concepts" in printed
    assert "good has the best concept F1" in printed
    assert "± 0.000" not in printed


def test_one_image_of_120_is_no_significant_difference(reported):
    def right_on(wrong):
        labels = truth()["labels"] ^ (np.arange(120) < wrong)
        return lambda step: step.update(task_probabilities=np.eye(2)[labels])

    reported(cells("a", edit=right_on(20)), cells("b", edit=right_on(21)))
    assert table_csv("run").f1_task_tied["b"]
    pair = pd.read_csv("run/differences.csv").query("metric == 'f1_task'").iloc[0]
    assert pair.verdict == "not significant"
    assert pair.low < 0 < pair.difference < pair.high


def test_one_seed_is_marked_as_not_tested(reported):
    printed = reported(cells("a", 2, seeds=1), cells("b", 0.3, seeds=1))
    assert table_csv("run").f1_concept_verdict["b"] == "too few to tell"
    assert re.search(r"\d\? ", printed)
    assert "? has too few seeds" in printed


def test_rows_are_ranked_at_a_common_budget(reported, cli):
    reported(cells("short", 1.2), cells("long", 1, budgets=(40, 100, 340)))
    table = table_csv("run")
    assert set(table.supervision) == {"budget 100"}
    assert table.f1_concept_rank["short"] == 1
    cli("report", "run", "--budget", 340, "--no-figures")
    table = table_csv("run")
    assert table.supervision.to_dict() == {"long": "budget 340", "short": "budget 100"}
    assert table.f1_concept_rank.isna().all()
    assert not table.f1_concept_tied.any()
    code, printed = cli("report", "run", "--budget", 50)
    assert code == 2
    assert "no budget 50; choose from 40, 100, 340" in printed


def test_seeds_that_underspent_unequally_all_count(reported):
    uneven = [cell("uneven", seed, budgets=(40, 60 + seed)) for seed in range(3)]
    uneven = [record.model_copy(update={"setup_hash": "one"}) for record in uneven]
    reported(uneven, cells("a"), cells("b"), flags=("--budget", 100))
    row = table_csv("run").loc["uneven"]
    assert row.images == 61
    assert row.supervision == "budget 62"
    assert np.isnan(row.f1_concept_rank)


def test_active_rows_are_not_listed_as_random(reported):
    one = {"seeds": 1, "budgets": (40,)}
    reported(
        cells("vh-cbm-active", acquisition="uncertainty", **one),
        cells("vh-cbm-random", acquisition="random", **one),
        cells("probe", acquisition="random", **one),
        cells("probe/badge", acquisition="badge", **one),
    )
    assert set(table_csv("run", "table2").index) == {"vh-cbm-active", "probe/badge"}
    assert set(table_csv("run", "table3").index) == {"vh-cbm-random", "probe"}


def test_variants_are_named_everywhere(reported):
    reported(cells("knn"), cells("knn", changed={"sharpness": 5}, selected_on="brier"))
    variant = "knn (sharpness=5, chosen on validation brier)"
    assert set(results("run").config.fillna("")) == {"", "sharpness=5"}
    for path in [*Path("run").glob("*.csv"), *Path("run/tables").iterdir()]:
        assert variant in path.read_text("utf-8") or path.name in ("all.tex", "interventions.csv")
    assert {"knn", variant} == set(legend_of("run"))


def legend_of(run):
    figure = figures._budget(read_boards([Path(run)]), Selection())
    texts = (text for axes in figure.axes for text in axes.get_legend().get_texts())
    return [text.get_text().replace("-\n", "-").replace("\n", " ") for text in texts]


def test_a_dataset_whose_class_decides_its_concepts_says_so(reported):
    printed = reported(
        cells("a", dataset="birds", test=truth(12, by_class=True), seeds=1),
        cells("a", dataset="cells", seeds=1, second_annotator={"f1_concept": 0.9, "images": 50}),
    )
    birds, blood = printed.split("## cells")
    assert birds.count("can't tell concept recognition from class recognition") == 1
    assert "can't tell" not in blood
    assert re.search(r"second annotator \(ceiling\) .* 0\.900 ", blood)
    assert "second annotator" not in set(results("run").method)


def test_ranking_and_labels_needed(reported):
    skills = {"a": 2, "b": 1, "c": 0.3}
    rows = [cells(m, skill, dataset=d) for d in ("one", "two") for m, skill in skills.items()]
    reported(*rows, cells("only-here", 3, dataset="one"))
    assert table_csv("run", "ranking").mean_rank.to_dict() == {"a": 1, "b": 2, "c": 3}
    assert "left out: only-here" in Path("run/tables/ranking.md").read_text("utf-8")
    needed = table_csv("run", "labels_needed").query("dataset == 'two'").dropna(axis=1, how="all")
    lowest_target = needed.iloc[:, 2]
    assert lowest_target["a"] == 160 < lowest_target["b"] < 400
    assert np.isnan(lowest_target["c"])


def test_failed_and_unfinished_cells_are_listed(reported):
    done, failed = cells("a", seeds=2)
    failed = failed.model_copy(update={"steps": [], "error": "Boom"})
    planned = {f"{done.setup_hash}/{seed}": f"toy a seed {seed}" for seed in range(3)}
    save("run", [done, failed])
    Path("run/run.json").write_text(RunLog(planned=planned).model_dump_json())
    printed = reported()
    assert "1 (1 failed)" in printed
    assert "seed 1: Boom" in printed
    assert printed.partition("## Unfinished")[2].split()[:5] == ["-", "toy", "a", "seed", "2"]


def test_a_run_in_which_every_cell_failed_has_a_report(cli):
    failed = cell("a", 0).model_copy(update={"steps": [], "metric_info": {}, "error": "Boom"})
    code, printed = cli("report", save("run", [failed]))
    assert code == 0
    assert "Boom" in printed


def test_runs_merge_and_other_folders_are_refused(cli):
    save("one", cells("a", seeds=1))
    save("two", cells("b", seeds=1))
    assert cli("report", "one", "two", "one", "--out", "merged", "--no-figures")[0] == 0
    assert len(results("merged")) == 4
    Path("mine").mkdir()
    assert cli("report", "nowhere")[0] == cli("report", "mine")[0] == cli("report")[0] == 2
    assert not Path("nowhere").exists()
    assert not any(Path("mine").iterdir())
    Path("mine/index.html").write_text("mine")
    assert cli("report", "one", "--out", "mine")[0] == 2
    assert Path("mine/index.html").read_text() == "mine"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    names = [*NAMES, "a", "b", "c"]
    rows = (cells(name, seeds=1, dataset=DATASET, backbone=HOSTILE[0]) for name in names)
    folder = save(tmp_path_factory.mktemp("hostile"), *rows)
    report([folder], folder, figures=False)
    return folder


def test_text_stays_text_in_csv_and_markdown(hostile):
    for path in set(hostile.rglob("*.csv")) - {hostile / "interventions.csv"}:
        fields = {each for row in csv.reader(path.read_text("utf-8").splitlines()) for each in row}
        assert f"'{DATASET}" in fields, path
        assert not any(each.startswith("=") for each in fields), path
    for path in hostile.rglob("*.md"):
        text = path.read_text("utf-8")
        assert r"\<b\>50% \& \_x\_\|y" in text, path
        assert "<i>" not in text, path


def test_every_file_is_declared(hostile):
    files = {path.relative_to(hostile) for path in hostile.rglob("*") if path.is_file()}
    written = [file.as_posix() for file in files if file.parts[0] != "cells"]
    assert [file for file in written if not any(fnmatch(file, p) for p in REPORT_FILES)] == []


def test_latex_compiles_with_legible_names(hostile, tmp_path):
    tool(
        "pdflatex",
        "-halt-on-error",
        f"-output-directory={tmp_path}",
        "all.tex",
        folder=hostile / "tables",
    )
    text = (hostile / "tables/leaderboard.tex").read_text("utf-8")
    assert r"\textless{}b\textgreater{}50\% \& \_x\_\textbar{}y" in text
    assert r"\cbmscript{Метод}{Metod}" in text
    assert "U+" not in text
    assert len(set(re.findall(r"^long-name[^&]*", text, re.MULTILINE))) == len(LONG)


@pytest.mark.filterwarnings("error:Glyph")
def test_figures_keep_names_apart_and_inside(hostile):
    legend = legend_of(hostile)
    assert len(set(legend)) == len(NAMES) + 3
    assert {"_baseline", "Метод", "moderu", *HOSTILE} <= set(legend)
    with figures.matplotlib.rc_context(figures.plots.RC):
        figure = figures._budget(read_boards([hostile]), Selection())
        drawn = figure.get_tightbbox()
    width, height = figure.get_size_inches()
    assert 0 <= drawn.x0 < drawn.x1 <= width == 5.5
    assert 0 <= drawn.y0 < drawn.y1 <= height
    assert "bands span" in figure.texts[0].get_text()
