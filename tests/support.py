"""Data and process helpers for the tests."""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

ROOT = Path(__file__).parent.parent
KNN = ROOT / "docs/examples/nearest_neighbours.py"
OTHERS = ROOT / "docs/examples/other_plugins.py"
COLOURS = {"red": (220, 30, 30), "green": (30, 200, 60), "blue": (40, 60, 230)}
HOSTILE = ("<b>50% & _x_|y", "=1+1")
WEIGHTED_ENCODER = """
from pathlib import Path
import numpy as np
from benchmark.methods import Encoder

class Weighted(Encoder):
    name = "weighted"
    def encode_images(self, images):
        pixels = np.stack([np.asarray(image.resize((4, 4))).ravel() / 255 for image in images])
        return pixels @ np.load(Path(__file__).with_name("weights.npy"))
"""


def write_csv(path, rows, **dialect):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)


def write_table(folder, rows=300, names=("striped", "round"), noise=2.3):
    """Embeddings that carry two binary concepts and a colour, with a task that follows."""
    random = np.random.RandomState(0)
    values = random.randint(0, [2, 2, 3], (rows, 3))
    active = np.hstack([values[:, :2], np.eye(3)[values[:, 2]]])
    folder.mkdir(parents=True)
    np.save(
        folder / "embeddings.npy", active @ random.randn(5, 60) + noise * random.randn(rows, 60)
    )
    splits = np.resize(["train"] * 6 + ["val"] + ["test"] * 3, rows)
    lines = [
        [f"i{n}", "apple" if b and c < 2 else "other", splits[n], a, b, list(COLOURS)[c]]
        for n, (a, b, c) in enumerate(values)
    ]
    write_csv(folder / "labels.csv", [["image", "label", "split", *names, "colour"], *lines])
    return folder


def write_photos(folder, count=150):
    """A folder per class and a concept list. Returns each image's true answers."""
    random, truth = np.random.RandomState(0), {}
    for n in range(count):
        colour, topped = random.choice(list(COLOURS)), random.rand() < 0.5
        pixels = np.clip(COLOURS[colour] + random.normal(0, 25, (16, 16, 3)), 0, 255)
        pixels[: 6 * topped] = 255
        name = f"{'warm' if colour == 'red' else 'cool'}/{n}.png"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / name)
        truth[name] = {"colour": str(colour), HOSTILE[0]: "yes" if topped else "no"}
    (folder / "concepts.txt").write_text(f"colour: red, green, blue\n{HOSTILE[0]}\n")
    return truth


def results(out="results"):
    return pd.read_csv(Path(out) / "results.csv")


def metric_values(out="results"):
    return results(out).drop(columns=["fit_seconds", "predict_seconds"])


def start(*arguments, **options):
    command = [sys.executable, "-m", "benchmark", *map(str, arguments)]
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, **piped | options)


def python(code, **options):
    return subprocess.check_output([sys.executable, "-c", code], text=True, **options).strip()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def plugin(name, body, base="Prior", module="prior"):
    """A one-file method in the working directory. `body` is the rest of its class."""
    path = Path(f"{name}.py")
    path.write_text(
        "import os, pathlib, signal, time\nfrom dataclasses import replace\nimport numpy as np\n"
        f"from benchmark.methods.{module} import {base}\n"
        f"class Plugin({base}):\n    name = {name!r}\n"
        + "".join(f"    {line}\n" for line in body.splitlines())
    )
    return os.fspath(path)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def reader(path, declared):
    """A plugin that weighs the embedding by the array at the expression `path`, also to predict."""
    Path("weights").mkdir(exist_ok=True)
    np.save("weights/w.npy", np.ones(60))
    body = f"""{declared}
import dataclasses
@dataclasses.dataclass(frozen=True)
class Config(LpBudget.Config):
    source: str = ""
def _points(self, inputs):
    HERE = pathlib.Path(__file__).parent
    return super()._points(inputs) * np.load({path}).astype(np.float32)"""
    return plugin("reader", body, "LpBudget", "linear_probe")
