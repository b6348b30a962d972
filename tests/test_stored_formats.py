"""What each format version stored must open whole for ever. Never regenerate these files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import OTHERS, ROOT, results

import benchmark
from benchmark._expert.journal import Journal


@pytest.fixture(params=sorted((ROOT / "tests/stored").iterdir()), ids=lambda path: path.name)
def stored(request):
    return shutil.copytree(request.param, Path("stored"))


def test_records_predictions_and_snapshots(cli, stored):
    assert (
        cli("report", stored / "run", "--metric", OTHERS, "--out", "again", "--no-figures")[0] == 0
    )
    expected = results(stored / "run")
    pd.testing.assert_frame_equal(results("again")[expected.columns], expected)
    assert results("again").concept_accuracy.notna().all()
    assert cli("compare", stored / "snapshot.json", stored / "run")[0] == 0


def test_answers(stored):
    journal = Journal(stored / "answers.jsonl")
    assert journal.answers == {("a.png", "colour"): "red", ("a.png", "round"): None}
    assert [question.audit for question in journal.rounds[0]] == [False, True]


def test_models(stored):
    expected = pd.read_csv(stored / "predictions.csv")
    predicted = benchmark.load_model(stored / "model").predict(np.load(stored / "embeddings.npy"))
    assert predicted.label.tolist() == expected.label.tolist()
    numbers = expected.select_dtypes(float).columns
    np.testing.assert_allclose(predicted[numbers], expected[numbers], atol=1e-3)
