"""Reading a dataset and checking its health."""

import numpy as np
import pandas as pd
from generated import seconds

from benchmark.datasets import check_health, load_table

ROWS, CONCEPTS, DIMENSIONS = 1_000_000, 112, 384


def write_large_table(folder):
    random, step = np.random.default_rng(0), 10_000
    shape = (ROWS, DIMENSIONS)
    embeddings = np.lib.format.open_memmap(folder / "embeddings.npy", "w+", np.float16, shape)
    block = random.standard_normal((step, DIMENSIONS)).astype(np.float16)
    values = [",".join(map(str, row)) for row in random.integers(0, 2, (1_009, CONCEPTS)).tolist()]
    with (folder / "labels.csv").open("w") as table:
        table.write(",".join(["image", "label", *(f"c{n}" for n in range(CONCEPTS))]) + "\n")
        for start in range(0, ROWS, step):
            block[:, 0] = start / ROWS
            embeddings[start : start + step] = block
            rows = range(start, start + step)
            table.writelines(f"{n}.jpg,k{n % 200},{values[n % len(values)]}\n" for n in rows)


def test_a_million_rows(against, tmp_path):
    """The baseline is pandas reading the table as categories, with no split and no checks."""
    write_large_table(tmp_path)
    took, _ = seconds(lambda: pd.read_csv(tmp_path / "labels.csv", dtype="category"))
    dataset = against(
        lambda: load_table(tmp_path, tmp_path / "cache"),
        took,
        rounds=1,
        note=lambda data: f"health {seconds(lambda: check_health(data, tmp_path))[0]:.1f} s",
    )
    assert len(dataset) == ROWS
