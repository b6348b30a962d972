"""The closed-form solver against the paper's SVGP, on real embeddings.

    python tests/compare_solvers.py TABLES OUT

TABLES holds the table datasets `celeba`, `cub` and `derma`. An SVGP takes minutes, so its
predictions are kept in OUT, and a repeat goes on where the last run stopped.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmark import metrics
from benchmark._runner.dataset_ref import find_dataset
from benchmark._runner.options import resolve_options
from benchmark.datasets import Schema
from benchmark.methods._gp.closed_form import ClosedFormGp
from benchmark.methods._gp.variational import VariationalGp
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.tensors import array, tensor

BUDGET, PAPER_STEPS, CASES = 100, 8_000, {"celeba": 4, "cub": 3, "derma": 2}


@cache
def load(folder):
    data = find_dataset(str(folder), resolve_options()).load()
    scaler = Standardiser.fit(data.embeddings[data.rows("train")])
    return data, tensor(scaler.to_sphere(data.embeddings))


def concept_of(data, position):
    """Evenly spaced among the concepts whose commonest value has under 90% of the training rows."""
    values = data.concepts[data.rows("train")]
    varied = [n for n, each in enumerate(values.T) if np.bincount(each).max() < 0.9 * len(each)]
    return varied[int(position * len(varied))]


def outputs(gp, points, columns=slice(None)):
    scores = gp.predict(points)
    return np.stack([array(scores.mean), array(scores.probabilities())])[:, :, columns]


def measure(schema, values, scores, probabilities):
    truth = schema.activations(values)
    decisions = schema.activations(schema.most_probable(probabilities))
    return {
        "F1": metrics.concept_f1(truth, decisions),
        "AUC": metrics.concept_roc_auc(truth, scores),
        "ECCE-R": metrics.ecce_r(truth, probabilities),
    }


def compare(folder, case, stored, split):
    data, points = load(folder)
    concept = concept_of(data, (case + 0.5) / CASES[folder.name])
    schema, values = Schema((data.schema.concepts[concept],)), data.concepts[:, [concept]]
    rows = np.random.RandomState(case).permutation(data.rows("train"))[:BUDGET]
    if not stored.exists():
        torch.manual_seed(case)
        svgp = VariationalGp.fit(points[rows], values[rows], schema, PAPER_STEPS)
        np.save(stored, outputs(svgp, points))
    together = ClosedFormGp.fit(points[rows], data.concepts[rows], data.schema)
    solvers = {
        "closed form": outputs(together, points, data.schema.slices[concept]),
        "closed form, alone": outputs(ClosedFormGp.fit(points[rows], values[rows], schema), points),
        "SVGP": np.load(stored),
    }
    scored = data.rows(split)
    for solver, predicted in solvers.items():
        where = {"data": folder.name, "case": f"{case} {schema.concepts[0].name}", "solver": solver}
        yield where | measure(schema, values[scored], *predicted[:, scored])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--finished", action="store_true", help="train no further SVGP")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for case, name in sorted((n, table) for table, count in CASES.items() for n in range(count)):
        stored = given.out / f"{name}-{case}.npy"
        if stored.exists() or not given.finished:
            rows += compare(given.tables / name, case, stored, given.split)
    for keys in (["data", "case", "solver"], ["data", "solver"]):
        means = pd.DataFrame(rows).groupby(keys).mean(numeric_only=True)
        print(means.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
