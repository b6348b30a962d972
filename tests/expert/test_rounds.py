"""A person in the benchmark's protocol, and what the audit says of the result."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from expert_support import OWN, Tab, app_of
from scipy.stats import binom

from benchmark._annotate.quality.advice import advise, trend
from benchmark._annotate.quality.audit import ConceptQuality, share_interval, value_quality
from benchmark._model.project import Project
from benchmark._protocol import Protocol, run_protocol
from benchmark.datasets import load_table


@pytest.mark.parametrize("method", ["lp-budget", "vh-cbm-plus"])
def test_a_person_is_asked_what_the_simulated_expert_is_asked(table, tmp_path, method):
    full = load_table(table, tmp_path / "cache")
    pd.read_csv(table / "labels.csv").iloc[:, :3].to_csv(table / "labels.csv", index=False)
    (table / "concepts.txt").write_text("striped\nround\ncolour: blue, green, red")
    project = Project.open(table, method=method)

    def true(image, name):
        column = project.answers.column_of[name]
        return full.schema.concepts[column].values[full.concepts[full.ids.index(image), column]]

    tab = Tab(app_of(project), "script", mode="grid")
    tab.finish_round(true)
    tab.finish_round(true)

    snapshot, recipe = project.answers.snapshot(), project.recipe
    data, truth = project.inputs(snapshot.dataset)[0], full.concepts[snapshot.train]
    *_, last = run_protocol(recipe.new_method, recipe.rule_class(), data, truth, Protocol(rounds=1))
    assert last.labels == 300
    np.testing.assert_array_equal(snapshot.annotations, last.data.annotations)


def test_the_trend_is_of_finished_rounds_and_fit_says_what_the_page_says(lab):
    def true(image, concept):
        return lab.truth[image][concept]

    tab = Tab(lab.app(), "a")
    tab.finish_round(true)
    assert "Too early" in tab.quality()["trend"]
    tab.finish_round(true)
    finished = tab.quality()
    assert finished["trend"].startswith("Round 2 took")
    assert "From 25 audit" in finished["summary"]
    tab.answer(true, tab.send("round"))
    now, printed = tab.quality(), lab.cli("fit", *OWN)[1]
    assert now["trend"] == finished["trend"]
    assert (
        printed.index(now["advice"]["text"])
        < printed.index(now["summary"])
        < printed.index(now["trend"])
    )


def test_undo_across_a_rounds_start(lab):
    tab = Tab(lab.app(size=4), "a")
    tab.finish_round(lab.wrong)
    tab.send("round")
    view = tab.send("undo")
    assert (view["round"], view["images_left"], view["images"]) == (1, 1, 5)
    view = tab.answer(lab.wrong, view)
    assert view["round"] == 2
    assert view["images_left"] == view["images"]


def test_the_questions_end(lab):
    for image in list(lab.truth)[20:]:
        Path("photos", image).unlink()
    tab = Tab(lab.app(), "a")
    tab.finish_round(
        lambda image, concept: None if concept != "colour" else lab.truth[image][concept]
    )
    assert tab.quality()["advice"]["text"].startswith("Stop and fit")
    assert tab.send("round")["phase"] == "finished"


@pytest.mark.parametrize("audited", [10, 25, 85])
def test_the_interval_of_a_count_covers_every_true_share(audited):
    lows, highs = np.array([share_interval(right, audited) for right in range(audited + 1)]).T
    for share in np.linspace(0.01, 0.99, 50):
        chances = binom.pmf(np.arange(audited + 1), audited, share)
        assert chances[(lows <= share) & (share <= highs)].sum() >= 0.95


def test_the_audit_is_honest_about_thin_evidence():
    truth = np.resize([1.0, 0], 60)
    assert value_quality("c", truth[:8], truth[:8]).f1 is None
    assert value_quality("c", truth[:10], truth[:10]).f1_interval[0] < 0.8
    found_six_of_seven = value_quality("c", 1.0 * (np.arange(40) < 7), np.arange(40) < 6)
    assert found_six_of_seven.f1 == 12 / 13
    vague, sharp = np.full((30, 1), 0.16), np.linspace(0.01, 0.02, 30)[:, None]
    assert "a real gain" in trend(vague, sharp, "It")
    assert "no clear gain" in trend(sharp, sharp, "It")


def test_the_advice_names_the_concepts_that_still_gain():
    rights = {"good": 25, "gaining": 18, "stuck": 18}
    concepts = [ConceptQuality(name, right, 25, (0, 1), ()) for name, right in rights.items()]
    before, labels, left = np.full((25, 3), 0.2), np.full(3, 100), np.full(3, 900)
    advice = advise(concepts, before, before * [0.5, 0.7, 1], labels, left)
    assert advice.text.startswith("Go on with gaining, for about 100 more answers")
    assert advise(concepts, before, before * [0.5, 1, 1], labels, left).text.startswith("Stop")
    noisy = before * np.resize([0.5, 1.5], (25, 1))
    assert advise(concepts, before, noisy, labels, left).concepts == ("gaining", "stuck")
    assert advise(concepts[:1], before, before / 2, labels[:1], left[:1]).text.startswith("Stop")
