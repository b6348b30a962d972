"""A cell's stored predictions as rows with the images' ids."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmark._common import InputError
from benchmark._results.predictions import evaluation, load_arrays, of_step, truth_path
from benchmark._results.records import Record
from benchmark._results.store import stored_cells


def prediction_rows(
    runs: Sequence[Path], wanted: Sequence[tuple[dict[str, Any], Record, int]]
) -> Iterator[dict[str, Any]]:
    """A row per image, for each of the leading columns, record and budget that are `wanted`."""
    cells = {
        (record.method, record.dataset.split_hash, record.row_hash, record.seed): (run, store)
        for run in runs
        for store, record in stored_cells(run)
    }
    for leading, record, budget in wanted:
        key = record.method, record.dataset.split_hash, record.row_hash, record.seed
        run, store = cells.get(key, (None, None))
        step = of_step(load_arrays(store.folder / "predictions.npz"), budget) if store else {}
        if run is None or not step:
            raise InputError(f"{record.method}: has no stored predictions; give a run's folder")
        truth = load_arrays(truth_path(run, record.dataset))
        test = evaluation(truth, step, record.dataset.dci_depth)
        classes = truth["classes"]
        columns = {"image": truth["ids"], "fold": truth.get("folds"), "true": classes[test.labels]}
        if test.task_probabilities is not None:
            columns["label"] = classes[test.predicted_classes]
            names = (f"class_probability:{name}" for name in classes)
            columns |= zip(names, test.task_probabilities.T.astype(float).round(6), strict=True)
        if record.predicts_concepts:
            kind = "score" if test.probabilities is None else "probability"
            values = test.scores if test.probabilities is None else test.probabilities
            for column, name in enumerate(record.dataset.activations):
                columns[f"{kind}:{name}"] = values[:, column].astype(float).round(6)
                columns[f"decision:{name}"] = test.decisions[:, column].astype(np.int8)
        given = {name: each.tolist() for name, each in columns.items() if each is not None}
        for cells_of_image in zip(*given.values(), strict=True):
            yield leading | dict(zip(given, cells_of_image, strict=True))
