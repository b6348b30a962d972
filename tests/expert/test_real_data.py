"""A scripted expert on WBCAtt's photographs. Set CBM_REAL_DATA to a folder with `wbcatt` in it.

With `-s` these print the figures of docs/own-images.md.
"""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from expert_support import Tab, app_of
from support import write_csv

import benchmark
from benchmark._annotate import planner
from benchmark._annotate.quality.audit import concept_qualities
from benchmark._inputs import default_cache
from benchmark._model.project import Project
from benchmark._model.recipe import DEFAULT_METHOD, PRESET
from benchmark._plugins import DATASETS
from benchmark._protocol.oracle import with_real_confusions, with_uniform_errors
from benchmark.metrics import concept_f1

DATA, CACHE = os.environ.get("CBM_REAL_DATA"), default_cache()
BUDGETS = 40, 100, 160, 220, 280, 340
pytestmark = pytest.mark.skipif(not DATA, reason="CBM_REAL_DATA is not set")


@pytest.fixture(scope="module")
def wbcatt():
    return DATASETS.resolve("wbcatt").load().load(Path(DATA, "wbcatt"), CACHE)


def unlabelled(dataset, folder):
    """The dataset without its concepts, as a user would bring it."""
    labels = [dataset.classes[label] for label in dataset.labels]
    rows = zip(map(str, dataset.images.paths), labels, dataset.split, strict=True)
    write_csv(folder / "labels.csv", [["image", "label", "split"], *rows])
    lines = [f"{concept.name}: {', '.join(concept.values)}" for concept in dataset.schema.concepts]
    (folder / "concepts.txt").write_text("\n".join(lines))
    return Project.open(folder, cache_dir=CACHE)


def reading_from(project, table):
    answers = project.answers

    def value_of(image, name):
        return answers.concept(name).values[table[answers.row_of[image], answers.column_of[name]]]

    return value_of


@dataclass
class Job:
    """By budget."""

    decisions: dict = field(default_factory=dict)
    audited: dict = field(default_factory=dict)


@pytest.fixture(scope="module")
def job(wbcatt, tmp_path_factory):
    folder, job = tmp_path_factory.mktemp("cells"), Job()
    project = unlabelled(wbcatt, folder)
    tab, true = Tab(app_of(project), "script"), reading_from(project, wbcatt.concepts)
    seconds, plan_round = {}, planner.plan_round

    def timed(name, action, *arguments):
        started = time.thread_time()
        result = action(*arguments)
        seconds[name] = round(time.thread_time() - started, 3)
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planner, "plan_round", lambda *given: timed("plan", plan_round, *given))
        for budget in BUDGETS:
            view = timed("start", tab.send, "round")
            while view["phase"] == "asking":
                view = timed("answer", tab.answer, true, view)
            quality, snapshot = timed("quality", tab.quality), project.answers.snapshot()
            assert (snapshot.annotations >= 0).sum() == budget * len(wbcatt.schema)
            predicted = project.predict(project.fit(snapshot), project.inputs(snapshot.dataset)[1])
            job.decisions[budget] = predicted.decisions(wbcatt.schema)
            job.audited[budget] = quality["concepts"][0]["audited"]
            print(f"budget {budget}: CPU seconds {seconds}; {quality['advice']['text']}")
    return job


def test_the_page_gives_the_benchmarks_model(wbcatt, job):
    rows = benchmark.run(
        datasets="wbcatt",
        methods=DEFAULT_METHOD,
        backbones=PRESET["self_supervised"],
        seeds=1,
        jobs=0,
        figures=False,
        costly_metrics="never",
        data_dir=DATA,
        cache_dir=CACHE,
    )
    truth = wbcatt.schema.activations(wbcatt.concepts[wbcatt.rows("test")])
    for budget, simulated in rows.set_index("budget").f1_own.items():
        annotated = concept_f1(truth, job.decisions[budget])
        print(f"budget {budget}: concept F1 {annotated:.4f} annotated, {simulated:.4f} simulated")
        assert annotated == pytest.approx(simulated, abs=0.01)


def test_the_intervals_cover_the_quality_on_the_whole_test_split(wbcatt, job):
    labels, random = wbcatt.concepts[wbcatt.rows("test")], np.random.RandomState(0)
    for budget in (40, 100, 340):
        decisions, shares, f1s = job.decisions[budget], [], []
        whole = concept_qualities(wbcatt.schema, labels, decisions)
        for rows in random.randint(len(labels), size=(200, job.audited[budget])):
            audit = concept_qualities(wbcatt.schema, labels[rows], decisions[rows])
            for true, seen in zip(whole, audit, strict=True):
                shares.append(seen.interval[0] <= true.right / true.audited <= seen.interval[1])
                f1s += [
                    value.f1_interval[0] <= true_value.f1 <= value.f1_interval[1]
                    for true_value, value in zip(true.values, seen.values, strict=True)
                    if value.f1_interval
                ]
        covered = np.mean(shares), np.mean(f1s)
        print(f"{job.audited[budget]} audit pictures: counts and F1 covered {np.round(covered, 3)}")
        assert min(covered) > 0.93


@pytest.mark.parametrize("kind", ["5% random slips", "the second annotator's confusions"])
def test_planted_errors_come_first_in_the_review(wbcatt, tmp_path, kind):
    project, truth, shares = unlabelled(wbcatt, tmp_path), wbcatt.concepts, []
    tab, answers = Tab(app_of(project, size=100), "script"), project.answers
    tab.send("round")
    questions = answers.journal.path.read_bytes()
    for seed in range(5):
        answers.journal.path.write_bytes(questions)
        given = with_uniform_errors(truth, wbcatt.schema, 0.05, seed)
        if "second" in kind:
            given = with_real_confusions(truth, wbcatt.second_annotation, seed)
        value_of, true = reading_from(project, given), reading_from(project, truth)
        pairs = [pair for question in answers.journal.rounds[0] for pair in answers.pairs(question)]
        tab.caller["mode"] = "away"
        pictures = answers.journal.pictures.digests(image for image, _ in pairs)
        tab.send("answer", values=[[*pair, value_of(*pair)] for pair in pairs], pictures=pictures)
        items = tab.send("review", count=len(pairs))["items"]
        wrong = np.array(
            [item["standing"]["value"] != true(item["image"], item["concept"]) for item in items]
        )
        shares.append(wrong[: len(items) // 10].sum() / wrong.sum())
    print(f"{kind}, {wrong.mean():.1%} of {len(items)}: {np.round(shares, 2)} in the first tenth")
    assert np.mean(shares) > (0.7 if "slips" in kind else 0.3)
