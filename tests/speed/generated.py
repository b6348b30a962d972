"""Embeddings at the paper's full sizes, about as hard as the real ones."""

import time
from functools import cache

import numpy as np
import pandas as pd
import torch

from benchmark._backbones.runtime import Runtime
from benchmark._inputs.assembly import Models, split_inputs
from benchmark._inputs.cache import default_cache
from benchmark.datasets import Concept, ConceptDataset, Schema
from benchmark.datasets._shapes.factors import SCHEMA as SHAPES
from benchmark.methods._method import Method

SIZES = {
    "cub": (4_796, 1_198, 5_794),
    "celeba": (25_000, 5_000, 19_962),
    "shapes3d": (48_000, 5_000, 30_000),
    "derma": (7_007, 1_003, 2_005),
}
DIMENSIONS = 768


def seconds(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def processor_seconds(function):
    """Of all threads together. Other programs on the machine disturb this less."""
    started = time.process_time()
    result = function()
    return time.process_time() - started, result


def matmul_rate(dtype=torch.float32, clock=seconds):
    """The machine's operations a second on large matrices of a type."""
    matrix = torch.randn(2_048, 2_048, dtype=dtype)
    return 2 * 2_048**3 / min(clock(lambda: matrix @ matrix)[0] for _ in range(5))


def _binary(count):
    return Schema(tuple(Concept.binary(f"c{n}") for n in range(count)))


@cache
def dataset(name, seed=0, concepts=112):
    random, rows = np.random.default_rng(seed), sum(SIZES[name])
    if name == "cub":
        schema, labels = _binary(concepts), random.integers(200, size=rows)
        values = (random.random((200, concepts)) < random.beta(2.3, 9, concepts))[labels]
    elif name == "celeba":
        schema = _binary(39)
        values = random.random((rows, 39)) < random.beta(1, 3.4, 39)
        labels = values[:, :8].sum(axis=1) + random.normal(0, 0.5, rows) > 1.5
    elif name == "derma":
        schema = Schema((Concept.categorical("lesion", tuple("abcdefg")),))
        values = random.choice(7, (rows, 1), p=[0.03, 0.05, 0.11, 0.01, 0.11, 0.67, 0.02])
        labels = np.isin(values[:, 0], (0, 1, 4))
    else:
        schema, values = SHAPES, random.integers([10, 10, 10, 8, 4], size=(rows, 5))
        labels = (values[:, 2] == 0) & (values[:, 4] == 3)
    values = values.astype(np.int16)
    active = schema.activations(values)
    blurred = active + 0.25 * random.standard_normal(active.shape, dtype=np.float32)
    embeddings = blurred @ random.standard_normal((schema.width, DIMENSIONS), dtype=np.float32)
    embeddings += 3 * random.standard_normal(embeddings.shape, dtype=np.float32)
    return ConceptDataset(
        name=name,
        schema=schema,
        classes=tuple(map(str, range(int(labels.max()) + 1))),
        ids=tuple(map(str, range(rows))),
        labels=labels.astype(np.int64),
        concepts=values,
        split=np.repeat(["train", "val", "test"], SIZES[name]),
        embeddings=embeddings,
    )


def training(data):
    return split_inputs(data, Method.needs, Models({}, Runtime(), default_cache()), seed=0)[0]


def noisy_scores(name, rows, noise=0.3):
    data = dataset(name)
    truth = data.schema.activations(np.resize(data.concepts, (rows, len(data.schema))))
    return truth, truth + noise * np.random.default_rng(0).standard_normal(truth.shape)


def write_table(data, folder, rows=slice(None)):
    folder.mkdir()
    columns = {"image": data.ids, "label": data.labels, "split": data.split}
    for concept, values in zip(data.schema.concepts, data.concepts.T, strict=True):
        columns[concept.name] = np.array(concept.values)[values]
    pd.DataFrame(columns)[rows].to_csv(folder / "labels.csv", index=False)
    np.save(folder / "embeddings.npy", data.embeddings[rows])
    return folder


def write_large_table(folder, rows, concepts, classes):
    """Written a block at a time, and split 80/10/10 with the splits interleaved."""
    folder.mkdir()
    random, block = np.random.default_rng(0), 10_000
    labels = random.integers(classes, size=rows)
    chances = random.beta(0.5, 1, (classes, concepts)).astype(np.float32)
    values = random.random((rows, concepts), dtype=np.float32) < chances[labels]
    directions = random.standard_normal((concepts, DIMENSIONS), dtype=np.float32) / 20
    with (folder / "embeddings.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, DIMENSIONS)}
        np.lib.format.write_array_header_1_0(file, header)
        for part in np.split(values, range(block, rows, block)):
            noise = random.random((len(part), DIMENSIONS), dtype=np.float32)
            (part.astype(np.float32) @ directions + noise).tofile(file)
    table = pd.DataFrame(values.view(np.int8)).add_prefix("c")
    splits = np.resize(["train"] * 8 + ["val", "test"], rows)
    table.assign(label=labels, split=splits).to_csv(folder / "labels.csv", index_label="image")
    return folder
