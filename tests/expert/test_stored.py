"""Answers and models of every format version open whole. Never regenerate these files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT

import benchmark
from benchmark._expert.events import Answered
from benchmark._expert.journal import Journal

STORED = ROOT / "tests/stored"
each_version = pytest.mark.parametrize("version", ["1", "2"])


@each_version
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
    assert journal.tally.standing(("a.png", "round")) == {"Ann": "yes", "Bob": "no"}
    assert journal.tally.conflicts == {("a.png", "round")}
    assert journal.rounds[0][0].guesses == {"colour": "red", "round": "no"}


@each_version
def test_a_model_predicts_as_it_did_also_when_saved_again(version):
    expected = pd.read_csv(STORED / version / "predictions.csv")
    numbers, words = (
        expected.select_dtypes(float).columns,
        expected.filter(regex="^(label|value:.*)$"),
    )
    benchmark.load_model(STORED / version / "model").save("again")
    for folder in (STORED / version / "model", "again"):
        predicted = benchmark.load_model(folder).predict(
            np.load(STORED / version / "embeddings.npy")
        )
        assert predicted[words.columns].to_numpy().tolist() == words.to_numpy().tolist()
        np.testing.assert_allclose(predicted[numbers], expected[numbers], atol=1e-3)
