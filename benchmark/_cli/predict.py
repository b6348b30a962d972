"""`predict`: labels and explanations from a saved model."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmark._cli.flags import add_hardware, repeatable
from benchmark._cli.settings import assignments

_UNSHOWN = ("most_similar", "unfamiliarity")


def add_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, metavar="MODEL")
    add("images", type=Path, nargs="+", metavar="IMAGE", help="files, folders, or embeddings.npy")
    repeatable(command, "--set", "corrections", "CONCEPT=VALUE", "a correction")
    add("--out", type=Path, metavar="DIR", help="for the CSV and the page (./predictions)")
    add("--examples", action="store_true", help="put similar training pictures in the page")
    add("--method", metavar="FILE.py", help="your copy of the model's method plugin")
    add("--backbone", metavar="PATH", help="your copy of its encoder plugin or local backbone")
    add("--image-text", metavar="PATH", help="the same for an image-text model beside it")
    add("--cnn", metavar="PATH", help="the same for its CNN")
    add_hardware(command)


def main(
    model: Path,
    images: Sequence[Path],
    *,
    corrections: Sequence[str] = (),
    out: Path = Path("predictions"),
    examples: bool = False,
    device: str = "auto",
    cache_dir: Path | None = None,
    **plugins: str,
) -> int:
    from benchmark._model import PAGE, TABLE, Model, refuse_foreign, write_predictions
    from benchmark.datasets import read_embeddings

    known = assignments(corrections, "CONCEPT", str.rpartition)
    refuse_foreign(out)
    is_array = len(images) == 1 and images[0].suffix.lower() == ".npy"
    inputs = read_embeddings(images[0]) if is_array else images
    explanation = Model._load(model, **plugins)._explain(inputs, known, device, cache_dir)
    frame, earlier = write_predictions(explanation, out, examples)
    shown = [name for name in frame.columns if ":" not in name and name not in _UNSHOWN]
    print(frame[shown].to_string(index=False, max_rows=40, float_format="{:.3f}".format))
    if earlier:
        print(f"The earlier predictions were moved to {earlier}.")
    print(f"Concepts and contributions: {out / TABLE} and {out / PAGE}")
    return 0
