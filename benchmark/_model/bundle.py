"""Pretrained models inside a saved model's folder, so that it runs without a hub or a cache."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmark._backbones import Weights, files_of, locate
from benchmark._common import InputError, digest


def bundle(weights: Weights, role: str, folder: Path) -> Weights:
    """Copies its files into `folder`, and gives weights whose `source` is a name in there."""
    files = files_of(weights)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        copy = Path(scratch, role)
        copy.mkdir()
        for file in files:
            shutil.copyfile(file, copy / file.name)
        revision = locate(str(copy)).revision
        target = folder / f"{role}-{digest(revision)[:12]}"
        if not (target.exists() and locate(str(target)).revision == revision):
            shutil.rmtree(target, ignore_errors=True)
            copy.rename(target)
    return replace(weights, source=target.name, revision=revision)


def unbundled(weights: Weights, folder: Path) -> Weights:
    source = folder.resolve() / Path(weights.source).name
    if not source.is_dir():
        raise InputError(f"{source}: is missing; copy the model's whole folder")
    return replace(weights, source=str(source))
