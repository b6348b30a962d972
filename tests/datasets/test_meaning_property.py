"""A table under ordinary spellings is read as its source, or refused. Never as something else."""

import csv
import random
import shutil

import numpy as np
import pytest
from tables import FOLDER, cells, read

from benchmark.datasets import InputError

ROWS = 40
NO_AND_YES = [
    (0, 1),
    ("0.0", "1.0"),
    ("no", "yes"),
    ("N", "Y"),
    ("FALSE", "TRUE"),
    (-1, 1),
    ("", 1),
]
UNKNOWN = ["", "NA", "n/a", "NaN", "?", "-", "-1", "-999", "unknown", "__undefined__", "#N/A"]
VALUES = [("red", "light blue", "blue"), ("-", "+", "++"), ("N", "F", "T"), ("1", "2", "3")]
CLASSES = [("cat", "dog"), ("0", "1"), ("-1", "1"), ("+", "-"), ("café", "thé"), ("羊", "岩")]
SPLITS = [("train", "val", "test"), ("Training", "Validation", "Testing"), (0, 1, 2)]


def spell(chance, truth, values, has_unknown):
    """Nobody writes one word for two things, nor "-" for unknown among grades."""
    unknown = chance.choice([word for word in UNKNOWN if word not in map(str, values)])
    return [values[index] if index >= 0 or not has_unknown else unknown for index in truth]


def write_source(chance):
    """The names of classes and values, and the indices, that were written."""
    has_unknown = chance.random() < 0.5
    truth = {
        name: [n % size if n < size else chance.randrange(-has_unknown, size) for n in range(ROWS)]
        for name, size in {"striped": 2, "spotted": 2, "grade": 3}.items()
    }
    no_and_yes = chance.choice(NO_AND_YES)
    values = chance.choice(VALUES)
    classes = chance.choice(CLASSES)
    splits = chance.choice(SPLITS)
    table = {
        chance.choice(["image", "Image", " IMAGE "]): [f"i{n}" for n in range(ROWS)],
        chance.choice(["label", "Label"]): [classes[n % 2] for n in range(ROWS)],
        chance.choice(["split", "Set", "subset", "partition"]): [
            splits[n % 3] for n in range(ROWS)
        ],
        "striped": spell(chance, truth["striped"], no_and_yes, has_unknown),
        "spotted": spell(chance, truth["spotted"], no_and_yes, has_unknown),
        "grade": spell(chance, truth["grade"], values, has_unknown),
        chance.choice(["Unnamed: 0", "record_id", "lead_time"]): range(ROWS),
    }
    names = chance.sample(list(table), len(table))
    encoding = chance.choice(
        ["utf-8", "utf-8-sig", "utf-16", "gbk" if "羊" in classes else "cp1252"]
    )
    FOLDER.mkdir()
    with (FOLDER / "labels.csv").open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=chance.choice(",;\t"))
        writer.writerows([["My pets"], []] * chance.randrange(2))
        writer.writerows([names, *zip(*(table[name] for name in names), strict=True)])
    np.save(FOLDER / "embeddings.npy", np.eye(ROWS))
    return classes, values, truth


def is_read(seed):
    classes, values, truth = write_source(random.Random(seed))
    try:
        pets = read()
    except InputError as error:
        assert " = " in str(error), "a refusal must show a line of TOML"
        return False
    assert [pets.classes[label] for label in pets.labels] == [classes[n % 2] for n in range(ROWS)]
    assert pets.split.tolist() == [("train", "val", "test")[n % 3] for n in range(ROWS)]
    assert len(pets.schema) == len(truth)
    for name, indices in truth.items():
        names = values if name == "grade" else ("no", "yes")
        assert cells(pets, name) == [names[index] if index >= 0 else None for index in indices]
    return True


@pytest.mark.parametrize("first_seed", [0, 100, 200])
def test_a_table_is_read_as_its_source_or_refused(first_seed):
    outcomes = []
    for seed in range(first_seed, first_seed + 100):
        outcomes.append(is_read(seed))
        shutil.rmtree(FOLDER)
    assert sum(outcomes) > 30
