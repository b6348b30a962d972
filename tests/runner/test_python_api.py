"""`benchmark.run` with names, and with classes and objects as from a notebook."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import KNN, OTHERS, results

import benchmark
from benchmark.datasets import InputError, load_table
from benchmark.methods import Acquisition
from benchmark.methods.prior import Prior
from benchmark.metrics import Metric

SMALL = {"seeds": 1, "rounds": 0, "jobs": 0, "figures": False, "costly_metrics": "never"}


def notebook(source):
    """The namespace of a cell, whose code is in no file."""
    cell = {"__name__": "__main__"}
    exec(source, cell)
    return cell


def test_run_returns_the_results():
    config = {"knn": {"sharpness": 5}, "lp-all": {"c": 1}}
    frame = benchmark.run(datasets=OTHERS, methods=[KNN, "prior"], config=config, **SMALL)
    assert frame.brier.tolist() == pytest.approx(results().brier.tolist())
    assert len(frame) == 2
    with pytest.raises(InputError, match="sedes"):
        benchmark.run(all=True, sedes=1)


def test_classes_and_objects_give_what_files_give(table):
    class FirstImages(Acquisition):
        def choose(self, current):
            return current.all_concepts_of(current.candidates[: current.images])

    cell, options = notebook(KNN.read_text()), SMALL | {"rounds": 1}
    by_object = benchmark.run(
        datasets=load_table(table, Path("cache")),
        methods=[cell["NearestNeighbours"], Prior],
        acquisition=FirstImages,
        metrics=Metric(name="top", compute=lambda test: test.scores.max(), higher_is_better=None),
        **options,
    )
    by_file = benchmark.run(datasets=table, methods=[KNN, "prior"], out="files", **options)
    assert set(by_object.method) == {"knn/FirstImages", "prior/FirstImages"}
    assert by_object.brier.tolist() == by_file.brier.tolist()
    assert (by_object.top > 0).all()


def test_a_notebooks_class_is_fitted_again_and_its_earlier_seeds_go_if_it_has_changed(table):
    def brier(source, seeds):
        method = notebook(source)["NearestNeighbours"]
        options = {"rounds": 0, "jobs": 0, "figures": False, "costly_metrics": "never"}
        return benchmark.run(datasets=table, methods=method, seeds=seeds, **options).brier.tolist()

    before = brier(KNN.read_text(), seeds=2)
    assert brier(KNN.read_text(), seeds=1) == before
    (after,) = brier(KNN.read_text().replace("+ 0.5", "+ 0.6"), seeds=1)
    assert after != before[0]


def test_a_dataset_object_is_known_by_its_content(table):
    dataset = load_table(table, Path("cache"))
    first = benchmark.run(datasets=dataset, methods="lp-budget", **SMALL).brier
    noise = replace(dataset, embeddings=np.random.RandomState(0).randn(len(dataset), 4))
    (second,) = benchmark.run(datasets=noise, methods="lp-budget", **SMALL).brier
    assert second > first[0] + 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": [Prior()]}, "give the class Prior itself"),
        ({"methods": [dict]}, "is no method"),
        ({"methods": "prior", "datasets": [{"X": 1}]}, "a dataset is a name"),
    ],
)
def test_a_wrong_object_is_named(options, message):
    with pytest.raises(InputError, match=message):
        benchmark.run(**options, **SMALL)
