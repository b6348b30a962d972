"""`share` writes what tables need, and nothing of the images or the machine."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import WEIGHTED_ENCODER, write_csv

from benchmark._results import read_records

IMAGES = 130
LEAKY = """
from dataclasses import dataclass
from typing import Literal
from benchmark.methods.linear_probe import LpBudget

class Leaky(LpBudget):
    name = "leaky"

    @dataclass(frozen=True)
    class Config(LpBudget.Config):
        kind: Literal["plain", "fancy"] = "plain"
        skip: str = ""
        table: str = ""
        answers: tuple[int, ...] = ()

    def fit(self, data):
        if data.seed == 1:
            raise ValueError("SECRET-error")
        super().fit(data)

    def details(self):
        return {"hardest": "SECRET-detail"}
"""


@pytest.fixture
def shared(run, cli):
    """A run in which every name of an image, class, concept or folder holds SECRET."""
    folder, random = Path("SECRET-folder"), np.random.RandomState(0)
    folder.mkdir()
    rows = [["image", "label", "group", "SECRET-concept", "SECRET-other"]]
    for n in range(IMAGES):
        bright, other = random.randint(2, size=2)
        pixels = random.randint(150, size=(8, 8, 3)) + 30 * bright
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"SECRET-{n}.png")
        rows.append([f"SECRET-{n}.png", f"SECRET-{bright}", f"SECRET-g{n // 2}", bright, other])
    write_csv(folder / "labels.csv", rows)
    (folder / "dataset.toml").write_text('name = "scans"')
    Path("SECRET-code").mkdir()
    Path("SECRET-code/encoder.py").write_text(WEIGHTED_ENCODER)
    np.save("SECRET-code/weights.npy", random.randn(48, 16))
    Path("SECRET-code/leaky.py").write_text(LEAKY)
    settings = ("kind=fancy", "skip=SECRET-3", "table=SECRET-code/weights.npy", "c=7")
    code, printed = run(
        *("--dataset", folder.resolve(), "--backbone", "SECRET-code/encoder.py", "--seeds=2"),
        *("--method=SECRET-code/leaky.py", "--method=true-concepts", "--costly-metrics=last"),
        *(f"--set=leaky.{each}" for each in (*settings, "answers=[987654,1]")),
    )
    assert code == 1, printed
    assert "SECRET" in "".join(each.model_dump_json() for each in read_records([Path("results")]))
    assert cli("share", "results", "--out", "row.json.gz")[0] == 0
    return gzip.decompress(Path("row.json.gz").read_bytes()).decode()


def lists_in(value, key=""):
    if isinstance(value, list):
        yield key, value
    if isinstance(value, dict | list):
        for own, item in value.items() if isinstance(value, dict) else ((key, v) for v in value):
            yield from lists_in(item, own)


def test_no_planted_secret_is_in_the_file(shared, tmp_path):
    for secret in ("SECRET", "987654", tmp_path.name, ".npy", ".png"):
        assert secret not in shared
    content = json.loads(shared)
    numeric = {key for key, each in lists_in(content) if each and isinstance(each[0], int | float)}
    assert {key.partition("_")[0] for key in numeric} == {"resampled", "intervention", "coverage"}
    leaky = next(record for record in content["records"] if record["method"] == "leaky")
    assert leaky["changed"] == {"c": 7, "kind": "fancy"} | dict.fromkeys(
        ("skip", "table", "answers"), "withheld"
    )


def test_the_file_gives_the_runs_table(shared, cli):
    assert cli("share", "row.json.gz", "--out", "again.json")[0] == 0
    assert cli("report", "again.json", "--out", "theirs")[0] == 0
    ours, theirs = (pd.read_csv(f"{each}/tables/leaderboard.csv") for each in ("results", "theirs"))
    scores = [name for name in ours if name.startswith(("f1_", "roc_auc"))]
    pd.testing.assert_frame_equal(ours[scores], theirs[scores], atol=2e-4)


def test_share_replaces_no_file_of_the_users(shared, cli):
    Path("notes.json").write_text("mine")
    assert cli("share", "results", "--out", "notes.json")[0] == 2
    assert Path("notes.json").read_text() == "mine"
