"""Reading a dataset and checking its health."""

import itertools

import numpy as np
import pandas as pd
from generated import seconds
from PIL import Image

import benchmark as suite
from benchmark.datasets import check_health, load_table

ROWS, CONCEPTS, DIMENSIONS = 1_000_000, 112, 384
PICTURES = 100


def write_large_table(folder):
    random, step = np.random.default_rng(0), 10_000
    shape = (ROWS, DIMENSIONS)
    embeddings = np.lib.format.open_memmap(folder / "embeddings.npy", "w+", np.float16, shape)
    values = [",".join(map(str, row)) for row in random.integers(0, 2, (1_009, CONCEPTS)).tolist()]
    with (folder / "labels.csv").open("w") as table:
        table.write(",".join(["image", "label", *(f"c{n}" for n in range(CONCEPTS))]) + "\n")
        for start in range(0, ROWS, step):
            embeddings[start : start + step] = random.standard_normal(
                (step, DIMENSIONS), np.float32
            )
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


def test_health_beside_a_first_run(against, tmp_path):
    """The baseline is the shortest first run: one probe and one seed on DINOv2-small."""
    random, rows = np.random.default_rng(0), []
    for n in range(PICTURES):
        coarse = Image.fromarray(random.integers(256, size=(40, 50, 3), dtype=np.uint8))
        coarse.resize((500, 375)).save(tmp_path / f"{n}.jpg", quality=90)
        rows.append(f"{n}.jpg,{n % 2},{n // 2 % 2}\n")
    (tmp_path / "labels.csv").write_text("".join(["image,label,striped\n", *rows]))
    caches = (tmp_path / f"cache{n}" for n in itertools.count())

    def read_and_check():
        cache = next(caches)
        return check_health(load_table(tmp_path, cache), cache)

    options = {"methods": "lp-budget", "backbones": "facebook/dinov2-small", "seeds": 1, "jobs": 0}
    options |= {"figures": False, "cache_dir": next(caches), "out": tmp_path / "out"}
    took, _ = seconds(lambda: suite.run(datasets=tmp_path, **options))
    assert not against(read_and_check, took).findings
