"""The Python counterparts of the `run`, `fit` and `predict` commands."""

from pathlib import Path
from typing import Any

import pandas as pd

from benchmark._expert.model import Model
from benchmark._expert.project import Project
from benchmark._options import settle
from benchmark._run import execute
from benchmark.leaderboard._records import read_records
from benchmark.leaderboard._results import results_frame


def run(**options: Any) -> pd.DataFrame:
    """Do what `python -m benchmark run` does, and return the rows of results.csv.

    Options are the command's flags with underscores. The repeatable ones are plural and take
    lists: `datasets`, `methods`, `backbones`, `metrics` and `devices`. `config` maps a method's
    name to its settings. A failed cell is a row with an `error`; bad input raises
    `benchmark.datasets.InputError`.
    """
    settled = settle(**options)
    execute(settled)
    return results_frame(read_records([settled.out]))


def fit(folder: str | Path, **options: Any) -> Model:
    """Fit a model to a table dataset's labels and answers. `Model.save` stores it.

    Options are `answers`, `backbone`, `method`, `device` and `cache_dir`, as in the command.
    """
    return Model._fit(Project.open(Path(folder), **options))


def load_model(path: str | Path) -> Model:
    """A model that the `fit` command or `Model.save` wrote."""
    return Model._load(Path(path))
