"""The contract that every method passes, built-in or not, run on small planted data."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmark._common import Array, one_line
from benchmark._plugins.loading import load_method
from benchmark._plugins.planted import SCHEMA, planted
from benchmark._plugins.registry import (
    ACQUISITIONS,
    DATASETS,
    ENCODERS,
    METHODS,
    METRICS,
    Entry,
    PluginError,
)
from benchmark._protocol import (
    ContractError,
    SimulatedOracle,
    checked_prediction,
    fit_seeded,
    next_questions,
)
from benchmark._runner import DatasetRef, resolve_options
from benchmark.datasets import UNKNOWN
from benchmark.methods import (
    Method,
    Need,
    Prediction,
    Runtime,
    Supervision,
    encode_batches,
)
from benchmark.metrics import Evaluation

Checks = dict[str, tuple[Callable[[], None], str]]
"""A check's name, the check, and what to do if it fails."""


def _assert_same(
    first: Prediction, second: Prediction, rows: Array | slice, tolerance: float
) -> None:
    for name, values in vars(first).items():
        if values is None or name == "concept_decisions":
            continue
        if not np.allclose(values[rows], getattr(second, name), rtol=tolerance, atol=tolerance):
            raise ContractError(f"{name} differs")


class _MethodContract:
    def __init__(self, method: type[Method]) -> None:
        self._method, self._planted = method, planted(frozenset(method.needs))
        self._annotations = self._planted.truth.copy()
        given = {Supervision.NONE: 0, Supervision.BUDGET: 40, Supervision.FULL: None}[
            method.supervision
        ]
        self._annotations[len(self._annotations) if given is None else given :] = UNKNOWN

    def _fit(self, annotations: Array, **changes: Any) -> Method:
        data = replace(self._planted.data, annotations=annotations.copy(), **changes)
        return fit_seeded(self._method(), data)

    def _predict(self, method: Method, rows: Array | None = None) -> Prediction:
        test = self._planted.test.select(
            np.arange(len(self._planted.test)) if rows is None else rows
        )
        return checked_prediction(
            method.predict(test), len(test), SCHEMA, len(self._planted.data.classes)
        )

    @cached_property
    def _fitted(self) -> Method:
        return self._fit(self._annotations)

    def shapes(self) -> None:
        self._predict(self._fitted)
        head, shape = self._fitted.head, (SCHEMA.width, len(self._planted.data.classes))
        if head is not None and head.weight.shape != shape:
            raise ContractError(f"head.weight has shape {head.weight.shape}, not {shape}")

    def repeatable(self) -> None:
        _assert_same(
            self._predict(self._fitted),
            self._predict(self._fit(self._annotations)),
            slice(None),
            1e-6,
        )

    def unseen_values(self) -> None:
        annotations = self._annotations.copy()
        annotations[annotations[:, 0] == 1, 0] = 0
        annotations[annotations[:, 1] == 2, 1] = 0
        self._predict(self._fit(annotations, labels=np.minimum(self._planted.data.labels, 1)))

    def partly_annotated(self) -> None:
        annotations = self._annotations.copy()
        annotations[np.random.RandomState(1).rand(*annotations.shape) < 0.4] = UNKNOWN
        annotations[:, 2] = UNKNOWN
        self._predict(self._fit(annotations))

    def independent_rows(self) -> None:
        whole = self._predict(self._fitted)
        for rows in (np.array([7]), np.arange(30)[::-2]):
            _assert_same(whole, self._predict(self._fitted, rows), rows, 1e-3)

    def checks(self) -> Checks:
        return {
            "shapes and finite probabilities": (
                self.shapes,
                "compare with Prediction in docs/plugins.md",
            ),
            "same seed, same result": (
                self.repeatable,
                "seed every generator from data.seed, and keep no state between fits",
            ),
            "unseen categories and classes": (
                self.unseen_values,
                "take widths from data.schema and data.classes; a value may have no example",
            ),
            "partly annotated rows": (
                self.partly_annotated,
                "leave out annotations of -1 concept by concept; a concept may have none",
            ),
            "no dependence on other test rows": (
                self.independent_rows,
                "use statistics from fit, eval mode, and the same random draws for every row",
            ),
        }


def _results(checks: Checks, source: str) -> Iterator[tuple[str, str | None]]:
    for name, (check, remedy) in checks.items():
        try:
            check()
        except Exception as error:
            lines = [
                f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == source
            ]
            kind = "" if isinstance(error, ContractError) else f"{type(error).__name__}: "
            yield (
                name,
                f"{f'line {lines[-1]}: ' if lines else ''}{kind}{one_line(error)}. Fix: {remedy}",
            )
        else:
            yield name, None


def _acquisition_checks(entry: Entry) -> Checks:
    from benchmark.methods.vh_cbm import VhCbmRandom

    def questions() -> Array:
        problem = planted(VhCbmRandom.needs)
        oracle = SimulatedOracle(problem.truth, seed=0)
        oracle.ask(np.arange(len(problem.truth))[:, None].repeat(len(SCHEMA), axis=1) < 40)
        data = replace(problem.data, annotations=oracle.annotations)
        return next_questions(entry.load()(), data, fit_seeded(VhCbmRandom(), data), oracle, 20)

    def within_budget() -> None:
        if not questions().any():
            raise ContractError("`choose` asked nothing new")

    def repeatable() -> None:
        if (questions() != questions()).any():
            raise ContractError("the questions differ")

    return {
        "new questions within the budget": (
            within_budget,
            "mark at most images × concepts pairs of this.candidates",
        ),
        "same seed, same result": (repeatable, "seed every generator from this.data.seed"),
    }


def _encoder_checks(entry: Entry) -> Checks:
    def encode(rows: Array) -> Array:
        pictures = planted(frozenset({Need.PIXELS})).test.select(rows).pixels
        assert pictures is not None
        batches = encode_batches(entry.load()(Runtime()), pictures)
        return np.concatenate([batch.embeddings for batch in batches])

    def shapes() -> None:
        vectors = encode(np.arange(10))
        if vectors.ndim != 2 or len(vectors) != 10 or not np.isfinite(vectors).all():
            raise ContractError(f"10 images gave shape {vectors.shape}, or NaN")

    def independent() -> None:
        if not np.allclose(encode(np.arange(10))[3], encode(np.array([3]))[0], 1e-3, 1e-4):
            raise ContractError("an image alone and in a batch differ")

    return {
        "shapes": (shapes, "return one finite vector for each image"),
        "no dependence on the batch": (
            independent,
            "put the network in eval mode, with fixed weights",
        ),
    }


def _dataset_checks(entry: Entry) -> Checks:
    def loads_alike() -> None:
        places = resolve_options()
        first, second = (
            DatasetRef(entry, places.data_dir / entry.name, places.cache_dir).load()
            for _ in range(2)
        )
        if (first.data_hash, first.split_hash) != (second.data_hash, second.split_hash):
            raise ContractError("two loads differ")

    return {
        "loads the same twice": (
            loads_alike,
            "return a ConceptDataset in a fixed order, with a seeded split",
        )
    }


def _metric_checks(entry: Entry) -> Checks:
    def gives_numbers() -> None:
        problem = planted(frozenset())
        truth = SCHEMA.activations(problem.test_concepts)
        test = Evaluation(
            labels=problem.test_labels,
            truth=truth,
            scores=truth,
            decisions=truth,
            probabilities=0.1 + 0.8 * truth,
            task_probabilities=np.eye(len(problem.data.classes))[problem.test_labels],
            owners=SCHEMA.owners,
        )
        if all(getattr(test, need) is not None for need in entry.load().needs):
            shape = np.asarray(entry.load().compute(test), dtype=float).shape
            if shape not in ((), (SCHEMA.width,)):
                raise ContractError(f"`compute` gave shape {shape}")

    return {"gives numbers": (gives_numbers, "return one number, or one for each activation")}


def check_plugin(name: str) -> Iterator[tuple[str, str, str | None]]:
    """For all that a file defines, or a named method: the plugin, a check, and any failure."""
    makers: list[tuple[Any, Callable[[Entry], Checks]]] = [
        (METHODS, lambda entry: _MethodContract(load_method(entry)).checks()),
        (ACQUISITIONS, _acquisition_checks),
        (ENCODERS, _encoder_checks),
        (DATASETS, _dataset_checks),
        (METRICS, _metric_checks),
    ]
    if name.endswith(".py"):
        found = [(entry, make) for kind, make in makers for entry in kind.in_file(Path(name))]
    else:
        found = [(METHODS.resolve(name), makers[0][1])]
    if not found:
        raise PluginError(f"{name}: defines no plugin; subclass Method, as docs/plugins.md shows")
    for entry, make in found:
        for check, failure in _results(make(entry), entry.source):
            yield entry.name, check, failure
