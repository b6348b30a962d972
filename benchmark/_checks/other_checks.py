"""The contracts of acquisition rules, encoders, datasets and metrics."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from benchmark._backbones import Runtime, encode_batches
from benchmark._checks.method_checks import Check, NotOfferedError, require
from benchmark._checks.planted import SCHEMA, planted
from benchmark._common import Array, suggestion
from benchmark._plugins import METHODS, Entry
from benchmark._protocol import POLICIES, SimulatedOracle, fit_seeded, next_questions
from benchmark.datasets import ConceptDataset
from benchmark.methods import Need
from benchmark.metrics import (
    Evaluation,
    LinearHead,
    Metric,
    Places,
    Resamples,
    heat_peaks,
    resample_weights,
)

_FIRST_IMAGES, _NEXT_IMAGES = 40, 20


def acquisition_checks(entry: Entry) -> list[Check]:
    def questions() -> Array:
        """Those of two rounds, the first of which is the rule's own if it has a start."""
        method = METHODS.resolve("vh-cbm-random").load()
        rule = entry.load()()
        problem = planted(frozenset({*method.needs, *rule.needs}))
        oracle = SimulatedOracle(problem.truth, seed=0)
        oracle.ask(next_questions(rule, problem.data, None, oracle, _FIRST_IMAGES))
        data = replace(problem.data, annotations=oracle.annotations)
        second = next_questions(rule, data, fit_seeded(method(), data), oracle, _NEXT_IMAGES)
        return np.stack([oracle.asked, second])

    return [
        Check(
            "new questions within the budget",
            lambda: require(questions().any(axis=(1, 2)).all(), "`choose` asked nothing new"),
            "mark at most images × concepts pairs of the round's candidates",
        ),
        Check(
            "same seed, same result",
            lambda: require((questions() == questions()).all(), "the questions differ"),
            "seed every generator from the round's data.seed",
        ),
    ]


def encoder_checks(entry: Entry) -> list[Check]:
    def encode(rows: Array) -> Array:
        pictures = planted(frozenset({Need.PIXELS})).test.select(rows).pixels
        assert pictures is not None
        batches = encode_batches(entry.load()(Runtime()), pictures)
        return np.concatenate([batch.embeddings for batch in batches])

    def shapes() -> None:
        vectors = encode(np.arange(10))
        sound = vectors.ndim == 2 and len(vectors) == 10 and np.isfinite(vectors).all()
        require(sound, f"10 images gave shape {vectors.shape}, or NaN")

    def independent() -> None:
        alike = np.allclose(encode(np.arange(10))[3], encode(np.array([3]))[0], 1e-3, 1e-4)
        require(alike, "an image alone and in a batch differ")

    return [
        Check("shapes", shapes, "return one finite vector for each image"),
        Check(
            "different pictures, different embeddings",
            lambda: require(np.ptp(encode(np.arange(10)), axis=0).any(), "all are equal"),
            "see that the weights are loaded",
        ),
        Check(
            "no dependence on the batch",
            independent,
            "put the network in eval mode, with fixed weights",
        ),
    ]


def dataset_checks(entry: Entry, load: Callable[[Entry], ConceptDataset]) -> list[Check]:
    def loads_alike() -> None:
        first, second = load(entry), load(entry)
        same = (first.data_hash, first.split_hash) == (second.data_hash, second.split_hash)
        require(same, "two loads differ")

    remedy = "return a ConceptDataset in a fixed order, with a seeded split"
    return [Check("loads the same twice", loads_alike, remedy)]


def _evaluation(unknown_share: float = 0.0) -> Evaluation:
    """A fairly good method's results, with every optional field."""
    problem = planted(frozenset())
    random = np.random.RandomState(0)
    labels = problem.test_labels
    classes = len(problem.data.classes)
    truth = SCHEMA.activations(problem.test_concepts)
    scores = 4 * truth - 2 + 2 * random.randn(*truth.shape)
    probabilities = 1 / (1 + np.exp(-scores))
    weight = np.eye(SCHEMA.width, classes, k=-1)  # The label is the colour.
    odds = np.exp(scores @ weight)
    predicted = odds.argmax(axis=1)
    unknown = random.rand(*problem.test_concepts.shape)[:, SCHEMA.owners] < unknown_share
    maps = random.randint(256, size=(len(labels), len(SCHEMA), 4, 4), dtype=np.uint8)
    peaks = heat_peaks(maps, np.tile([0.0, 0, 1, 1], (len(labels), 1)))
    ends = np.full(SCHEMA.width, 4.6)
    return Evaluation(
        labels=labels,
        truth=np.where(unknown, np.nan, truth),
        scores=scores,
        decisions=SCHEMA.activations(SCHEMA.most_probable(probabilities)).astype(np.int8),
        probabilities=probabilities,
        task_probabilities=odds / odds.sum(axis=1, keepdims=True),
        owners=SCHEMA.owners,
        head=LinearHead(weight, np.zeros(classes), -ends, ends),
        sparse_head_predictions=np.tile(predicted, (6, 1)),
        random_scores=random.randn(*truth.shape),
        concept_vectors=scores[:, :, None] * random.randn(4),
        intervention_shares=np.array([0.0, 1.0]),
        intervened=dict.fromkeys(POLICIES, np.stack([predicted, labels])),
        own_decisions=scores > 0,
        class_weights=np.ones(classes),
        is_exception=random.rand(*problem.test_concepts.shape) < 0.2,
        subgroups=problem.test_concepts[:, 0],
        fine_classes=2 * labels + problem.test_concepts[:, 2],
        shifted=0,
        places=Places(
            owns=np.eye(len(SCHEMA), dtype=bool), points=peaks + 0.1 * random.randn(*peaks.shape)
        ),
        heat_maps=maps,
        heat_peaks=peaks,
        shared_heat_peaks=peaks[:, :1],
    )


def metric_checks(entry: Entry) -> list[Check]:
    metric: Metric = entry.load()

    def compute(test: Evaluation) -> Array:
        values = np.asarray(metric.compute(test), dtype=float)
        require(values.shape in ((), (SCHEMA.width,)), f"`compute` gave shape {values.shape}")
        require(np.isfinite(values).any(), "`compute` gave no finite number")
        return values

    def repeatable() -> None:
        test, untouched = _evaluation(), _evaluation()
        same = np.array_equal(compute(test), compute(_evaluation()), equal_nan=True)
        require(same, "two calls differ")
        for name, values in vars(untouched).items():
            if isinstance(values, np.ndarray):
                require(np.array_equal(getattr(test, name), values), f"it has changed {name}")

    def declares_its_needs() -> None:
        test = _evaluation()
        for need in metric.needs:
            hint = suggestion(need, [each.name for each in fields(test)])
            require(hasattr(test, need), f"Evaluation has no {need!r}; {hint}")
        needed = {*metric.needs, *(["probabilities"] if "uncertainty" in metric.needs else [])}
        optional = {each.name for each in fields(test) if each.default is None}
        withheld: dict[str, Any] = dict.fromkeys(optional - needed)
        metric.compute(replace(test, **withheld))

    def resamples() -> None:
        test = _evaluation()
        values = metric.resampled(Resamples(test, resample_weights(np.arange(len(test.labels)), 5)))
        if values is None:
            raise NotOfferedError("it declares no `resample`")
        require(np.shape(values) == (5,), f"5 resamples gave shape {np.shape(values)}")

    def gives_numbers(unknown_share: float = 0.0) -> None:
        compute(_evaluation(unknown_share))

    return [
        Check("gives numbers", gives_numbers, "return one number, or one for each activation"),
        Check(
            "unknown test labels",
            lambda: gives_numbers(unknown_share=0.2),
            "leave out the entries of `truth` that are NaN",
        ),
        Check("resamples", resamples, "return a number for each column of the weights"),
        Check("same input, same result", repeatable, "seed it, and copy what it changes"),
        Check(
            "declares what it reads",
            declares_its_needs,
            "list the optional fields of Evaluation that it reads in `needs`",
        ),
    ]
