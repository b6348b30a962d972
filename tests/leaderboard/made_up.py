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

from benchmark._plugins import METHODS
from benchmark._results import DatasetInfo, Record, Scorer, Step
from benchmark.methods import about

IMAGES = 120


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
