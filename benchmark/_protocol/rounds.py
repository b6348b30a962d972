"""The annotation rounds: ask the oracle, fit a new method, and hand it over at each budget."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from benchmark._common import Array
from benchmark._protocol.checks import ContractError, checked_prediction
from benchmark._protocol.oracle import (
    Oracle,
    SimulatedOracle,
    with_real_confusions,
    with_uniform_errors,
)
from benchmark._protocol.reuse import lasting_data
from benchmark._protocol.schedule import Protocol
from benchmark.datasets import Schema
from benchmark.methods import (
    Acquisition,
    Method,
    RandomAcquisition,
    Round,
    Supervision,
    TrainingData,
)

_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Fitted:
    method: Method
    data: TrainingData
    budget: int
    questions: int
    labels: int
    """The questions that got an answer."""
    images_opened: int
    cost: float
    """In answers, with the price of the images opened."""
    is_last: bool
    seconds: float
    """For choosing this round's questions, and for the fit."""


def clock(device: str) -> float:
    """The time, once the device has finished its queued work."""
    if device != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def fit_seeded(method: Method, data: TrainingData, *, correctable: bool = True) -> Method:
    """Unless `correctable`, the time of `learn_corrections` is spent only once someone calls it."""
    random.seed(data.seed)
    np.random.seed(data.seed)  # noqa: NPY002 (plugins and their libraries may use it)
    torch.manual_seed(data.seed)
    method.fit(data)
    if method.head is not None:
        # First on one image, so that a broken `predict` gets a message that says how to mend it.
        first = method.predict(data.train.select(np.arange(1)))
        checked_prediction(first, 1, data.schema, len(data.classes))
    if correctable:
        method.learn_corrections(data)
    return method


def _affordable(questions: Array, asked: Array, allowance: float, image_cost: float) -> Array:
    """The most of `questions` that `allowance` pays for, dropping the images dearest per answer."""
    counts = questions.sum(axis=1)
    fees = np.where(asked.any(axis=1), 0.0, image_cost)
    rows = np.flatnonzero(counts)
    rows = rows[np.argsort(fees[rows] / counts[rows], kind="stable")]
    too_dear = rows[np.cumsum(counts[rows] + fees[rows]) > allowance + _ROUNDING]
    kept = questions.copy()
    kept[too_dear] = False
    return kept


def next_questions(
    rule: Acquisition,
    data: TrainingData,
    method: Method | None,
    oracle: Oracle,
    images: int,
    image_cost: float = 0.0,
) -> Array:
    """The rule's choice, held to what `images` fully annotated images would cost.

    `method` is None in the first round, which is common to all rules without their own start.
    """
    current = Round(
        data=data,
        method=method,
        candidates=oracle.candidates,
        asked=oracle.asked.copy(),
        images=images,
        image_cost=image_cost,
    )
    allowed = images * len(data.schema)
    everything = current.all_concepts_of(current.candidates)
    if everything.sum() <= allowed and not image_cost:
        return everything
    common = method is None and not rule.own_start
    questions = np.asarray((RandomAcquisition() if common else rule).choose(current))
    if questions.shape != oracle.asked.shape or questions.dtype != bool:
        raise ContractError(f"`choose` must return a boolean mask of shape {oracle.asked.shape}")
    new = questions & ~oracle.asked
    if new.sum() > allowed:
        raise ContractError(f"`choose` asked for {new.sum()} labels; this round allows {allowed}")
    return _affordable(new, oracle.asked, allowed + image_cost * images, image_cost)


def simulated_oracle(
    truth: Array, schema: Schema, seed: int, protocol: Protocol, second: Array | None = None
) -> SimulatedOracle:
    """`truth` has the training images' concepts, and `second` another annotator's for some."""
    if protocol.annotator == "second":
        assert second is not None
        truth = with_real_confusions(truth, second, seed)
    answers = with_uniform_errors(truth, schema, protocol.annotation_noise, seed)
    return SimulatedOracle(answers, seed)


def run_protocol(
    new_method: Callable[[], Method],
    rule: Acquisition,
    data: TrainingData,
    truth: Array,
    protocol: Protocol,
    second: Array | None = None,
    val_truth: Array | None = None,
) -> Iterator[Fitted]:
    """Only oracles see the three tables of truth. Fully supervised methods get clean labels."""
    supervision = new_method().supervision
    if supervision == Supervision.BUDGET:
        oracle = simulated_oracle(truth, data.schema, data.seed, protocol, second)
        steps = protocol.steps(len(oracle.order))
    else:
        oracle = SimulatedOracle(truth, data.seed)
        rule = RandomAcquisition()
        steps = [len(oracle.order) if supervision == Supervision.FULL else 0]
    of_validation = SimulatedOracle(truth[:0] if val_truth is None else val_truth, data.seed)
    if supervision == Supervision.FULL and val_truth is not None:
        data = replace(data, ask_about_validation=of_validation.ask_everything)
    # Any other rule needs the method's earlier fits, and so gets them.
    if type(rule) is RandomAcquisition and not new_method().fits_every_step():
        steps = steps[-1:]
    data = lasting_data(data)
    method, spent = None, 0
    for budget in steps:
        started = clock(data.device)
        images = budget - spent
        oracle.ask(next_questions(rule, data, method, oracle, images, protocol.image_cost))
        del method  # Frees its memory for the next fit.
        data = replace(data, annotations=oracle.annotations)
        spent = budget
        method = fit_seeded(new_method(), data, correctable=False)
        labels = oracle.labels + of_validation.labels
        opened = oracle.images_opened + of_validation.images_opened
        yield Fitted(
            method=method,
            data=data,
            budget=budget + of_validation.images_opened,
            questions=int(oracle.asked.sum() + of_validation.asked.sum()),
            labels=labels,
            images_opened=opened,
            cost=protocol.cost(labels, opened),
            seconds=clock(data.device) - started,
            is_last=budget == steps[-1],
        )
