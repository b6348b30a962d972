"""Records of made-up predictions, scored as a run would score them, and tools to read reports."""

import os
import shutil
import subprocess
import uuid
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pdfminer.high_level import extract_pages
from pdfminer.layout import LTChar, LTContainer

from benchmark._plugins import METHODS
from benchmark._results import DatasetInfo, Record, Scorer, Step
from benchmark.leaderboard._tables.latex import latex_document
from benchmark.methods import about

IMAGES = 120
LEAST_TYPE = 6.97  # Seven of TeX's points, in a PDF's.


def truth(concepts=4, by_class=False):
    random = np.random.RandomState(0)
    labels = np.arange(IMAGES) % 2
    values = random.rand(2, concepts)[labels] if by_class else random.rand(IMAGES, concepts)
    values = np.where(by_class, (values > 0.5) ^ (values[0] > 0.5), values > 0.5).astype(float)
    return {
        "labels": labels,
        "groups": np.arange(IMAGES),
        "concepts": values,
        "owners": np.arange(concepts),
    }


def cell(
    method, seed, skill=1.0, *, budgets=(40, 100), dataset="toy", test=None, edit=None, **fields
):
    """`skill` is the signal against unit noise at budget 100. `edit` changes the predictions."""
    test = test or truth()
    random = np.random.RandomState(
        zlib.crc32(f"{dataset} {fields.pop('like', method)} {seed}".encode())
    )
    width, predictions = len(test["owners"]), {}
    for budget in budgets:
        signal = skill * (budget / 100) ** 0.5
        scores = signal * (2 * test["concepts"] - 1) + random.randn(IMAGES, width)
        right = random.rand(IMAGES) < 0.8
        step = {"concept_scores": scores, "task_probabilities": np.eye(2)[test["labels"] ^ ~right]}
        if edit:
            edit(step)
        step["concept_probabilities"] = 1 / (1 + np.exp(-step["concept_scores"]))
        step["concept_decisions"] = (step["concept_scores"] > 0).astype(np.int8)
        predictions |= {f"{budget}/{name}": values for name, values in step.items()}
    info = DatasetInfo(
        name=dataset,
        variant="",
        data_hash=dataset,
        split_hash="split",
        sizes={"train": 500, "val": 50, "test": IMAGES},
        activations=[f"concept-{n}" for n in range(width)],
        dci_depth=3,
        second_annotator=fields.pop("second_annotator", {}),
    )
    steps = [
        Step(budget=each, labels=each * width, images_opened=each, fit_seconds=0.1)
        for each in budgets
    ]
    defaults = {"backbone": "net", "supervision": "budget", "changed": {}}
    if entry := METHODS.entries.get(method.partition("/")[0]):
        declared = about(entry.load())
        defaults |= {"role": declared.role, "family": declared.family}
        defaults["acquisition"] = method.partition("/")[2] or entry.load().acquisition
    setup = repr((dataset, method, budgets, sorted(fields.items())))
    record = Record(
        dataset=info, method=method, seed=seed, setup_hash=setup, steps=steps, **defaults | fields
    )
    return Scorer(costly="never").complete(record, test, predictions)


def cells(method, skill=1.0, seeds=3, **options):
    return [cell(method, seed, skill, **options) for seed in range(seeds)]


def save(folder, *rows):
    """A run's folder with the records of these rows."""
    for record in (record for row in rows for record in row):
        path = Path(folder, "cells", uuid.uuid4().hex, "record.json")
        path.parent.mkdir(parents=True)
        path.write_text(record.model_dump_json(), encoding="utf-8")
    return Path(folder)


def table_csv(folder, name="leaderboard"):
    return pd.read_csv(Path(folder, "tables", f"{name}.csv")).set_index("method")


def tool(*command, folder="."):
    if not shutil.which(command[0]):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{command[0]} is not on PATH")
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    printed = done.stdout.decode(errors="replace")
    assert done.returncode == 0, printed[-2000:]
    return printed


def letters(pdf):
    """(page, letter) for every letter in a PDF file."""

    def within(part):
        if isinstance(part, LTChar):
            yield part
        elif isinstance(part, LTContainer):
            for child in part:
                yield from within(child)

    return [(page, letter) for page in extract_pages(pdf) for letter in within(page)]


def smallest_type(tables):
    """In points, once this LaTeX is set at a width of 5.5 inches, which it must not exceed."""
    Path("tables.tex").write_text(tables, "utf-8")
    Path("paper.tex").write_text(latex_document(["tables"]), "utf-8")
    log = tool("pdflatex", "-halt-on-error", "paper.tex")
    assert "Overfull" not in log
    assert "too large" not in log
    return min(letter.size for _, letter in letters("paper.pdf"))
