"""Small table datasets, and doing what a refusal says."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest

from benchmark.datasets import InputError, load_table

FOLDER = Path("pets")


def write_columns(encoding="utf-8", **columns):
    """Rows of two classes with one sound concept, and these columns besides or instead."""
    count = len(next(iter(columns.values())))
    table = {
        "image": [f"i{n}" for n in range(count)],
        "label": [("cat", "dog")[n % 2] for n in range(count)],
        "striped": [n // 2 % 2 for n in range(count)],
    } | columns
    table = {name: cells for name, cells in table.items() if cells is not None}
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / "labels.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
    np.save(FOLDER / "embeddings.npy", np.eye(count))


def read(toml=None):
    if toml:
        (FOLDER / "dataset.toml").write_text(toml, "utf-8")
    return load_table(FOLDER, Path("cache"))


def load_columns(toml=None, **columns):
    write_columns(**columns)
    return read(toml)


def settling_lines(message):
    """The TOML of a refusal's first reading, and of its other one."""
    first, _, other = str(message).partition("or else:")
    return ["\n".join(re.findall(r"(?m)^    (\S.*)$", part)) for part in (first, other)]


def refusal():
    with pytest.raises(InputError) as raised:
        read()
    return str(raised.value)


def cells(dataset, name):
    """A concept's values as text, with None for unknown."""
    index = [concept.name for concept in dataset.schema.concepts].index(name)
    values = dataset.schema.concepts[index].values
    return [None if value < 0 else values[value] for value in dataset.concepts[:, index]]
