"""The Python counterparts of the `run`, `fit` and `predict` commands."""

from pathlib import Path
from typing import Any

import pandas as pd

from benchmark._expert import Model, Project
from benchmark._results import read_records
from benchmark._runner import execute, experiment_options
from benchmark.leaderboard import results_frame


def run(**options: Any) -> pd.DataFrame:
    """Do what `python -m benchmark run` does, and return the rows of results.csv.

    Options are the command's flags with underscores. The repeatable ones are plural and take
    lists: `datasets`, `methods`, `backbones`, `metrics` and `devices`. These also take
    `ConceptDataset` objects, `Method` classes and `Metric` objects. `config` maps a method's name
    to its settings, or is an experiment's TOML file; `sweep` maps it to lists of values. A failed
    cell is a row with an `error`; bad input raises `benchmark.datasets.InputError`.
    """
    resolved = experiment_options(**options)
    execute(resolved)
    return results_frame(read_records([resolved.out]))


def fit(folder: str | Path, **options: Any) -> Model:
    """Fit a model to a table dataset's labels and answers. `Model.save` stores it.

    Options are `answers`, `method`, `backbone`, `cnn`, `detector`, `device` and `cache_dir`, as in
    the command, and `config`, a dictionary of the method's settings.
    """
    return Model._fit(Project.open(Path(folder), **options))


def load_model(
    path: str | Path, *, method: str | Path | None = None, backbone: str | Path | None = None
) -> Model:
    """A model that the `fit` command or `Model.save` wrote.

    If it was fitted elsewhere with plugin files, `method` and `backbone` name your copies of them.
    """
    return Model._load(Path(path), method=method, backbone=backbone)
