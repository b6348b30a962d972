"""Answers and models of every format version open whole. Never regenerate these files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from expert_support import standing
from support import ROOT

import benchmark
from benchmark._answers.actions import Person
from benchmark._answers.events import Answered
from benchmark._answers.journal import Journal
from benchmark._common.errors import InputError
from benchmark._plugins import METHODS

STORED = ROOT / "tests/stored"
MODELS = sorted(STORED.glob("*/models/*"))
ON_PICTURES = sorted(STORED.glob("*/on-pictures/models/*"))


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_answers_open_and_take_further_ones(version):
    path = Path(shutil.copy(STORED / version / "answers.jsonl", "."))
    before = Journal(path)
    assert before.answers == {("a.png", "colour"): "red", ("a.png", "round"): None}
    assert [question.audit for question in before.rounds[0]] == [False, True]
    Journal(path).append(Answered(answers=[("b.png", "colour", "green")], annotator="Ann"))
    assert Journal(path).answers == before.answers | {("b.png", "colour"): "green"}
    assert Journal(path).rounds == before.rounds


def test_version_2_answers_keep_names_and_guesses():
    journal = Journal(STORED / "2/answers.jsonl")
    assert standing(("a.png", "round"), journal.path) == {"Ann": "yes", "Bob": "no"}
    assert journal.tally.conflicts == {("a.png", "round")}
    assert journal.rounds[0][0].guesses == {"colour": "red", "round": "no"}


def test_version_3_answers_keep_marks_renamings_and_what_can_be_redone():
    replay = Journal(STORED / "3/answers.jsonl").replay
    ann = replay.actions(Person("ANN"))
    assert {pair: mark.value for pair, mark in ann.marks.items()} == {("b.png", "colour"): "blue"}
    assert [list(each.step) for each in ann.undone] == [[("b.png", "round")]]
    assert replay.rounds[0][0].guesses == {"colour": "red"}
    assert replay.tally.standing(("a.png", "colour"))[0].overruled == "green"


def name_of(folder):
    return f"{folder.relative_to(STORED).parts[0]}-{folder.name}"


def assert_as_stored(predicted, path):
    expected = pd.read_csv(path, dtype={"most_similar": str})
    numbers = expected.select_dtypes(float).columns
    words = expected.filter(regex="^(label|value:.*)$")
    assert predicted[words.columns].to_numpy().tolist() == words.to_numpy().tolist()
    np.testing.assert_allclose(predicted[numbers].astype(float), expected[numbers], atol=1e-3)


@pytest.mark.parametrize("folder", [STORED / "1", *MODELS], ids=name_of)
def test_a_model_predicts_as_it_did_also_when_saved_again(folder):
    embeddings = np.load(STORED / folder.relative_to(STORED).parts[0] / "embeddings.npy")
    benchmark.load_model(folder / "model").save("again")
    for saved in (folder / "model", "again"):
        assert_as_stored(
            benchmark.load_model(saved).predict(embeddings), folder / "predictions.csv"
        )


@pytest.mark.parametrize("folder", MODELS, ids=name_of)
def test_a_model_is_corrected_as_it_was(folder):
    model = benchmark.load_model(folder / "model")
    embeddings = np.load(folder.parent.parent / "embeddings.npy")
    corrected = model.predict(embeddings, corrections={"round": "yes"})
    assert_as_stored(corrected, folder / "corrected.csv")


@pytest.mark.parametrize("folder", ON_PICTURES, ids=name_of)
def test_a_model_on_pictures_predicts_and_is_corrected_as_it_was(folder):
    samples = Path(
        shutil.copytree(folder.parent.parent, "samples", ignore=shutil.ignore_patterns("models"))
    )
    roles = {"least-squares": ["method"], "lf-cbm": ["cnn"], "lf-cbm+cal": ["cnn"]}
    roles |= {"vh-cbm-fusion": ["image_text"], "lp-class+fusion": ["image_text"]}
    named = dict.fromkeys(["backbone", *roles.get(folder.name, [])], samples / "plugins.py")
    benchmark.load_model(folder / "model", **named).save("again")
    for saved in (folder / "model", "again"):
        model = benchmark.load_model(saved, **named)
        assert_as_stored(model.predict(samples / "new"), folder / "predictions.csv")
        corrected = model.predict(samples / "new", corrections={"round": "yes"})
        assert_as_stored(corrected, folder / "corrected.csv")


def test_every_built_in_that_format_2_could_save_has_a_sample():
    sampled = {path.name for path in (*MODELS, *ON_PICTURES) if name_of(path).startswith("2")}
    assert len(sampled & METHODS.entries.keys()) == 30


def test_an_encoder_with_no_hash_but_its_revision_is_known_by_that():
    """As format 1 has a backbone, and format 2 a CNN."""
    samples = STORED / "2/on-pictures"
    named = {
        role: shutil.copytree(samples, role, ignore=shutil.ignore_patterns("models"))
        + "/plugins.py"
        for role in ("backbone", "cnn")
    }
    Path("cnn/scaling.py").write_text("SCALE = 1")
    with pytest.raises(InputError, match="has changed since the fit"):
        benchmark.load_model(samples / "models/lf-cbm/model", **named)
