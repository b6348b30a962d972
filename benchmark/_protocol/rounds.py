"""The annotation rounds: ask the oracle, fit a new method, and hand it over at each budget."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from benchmark._common import Array
from benchmark._protocol.oracle import Oracle, candidates
from benchmark._protocol.schedule import Protocol
from benchmark.datasets import Schema
from benchmark.methods import (
    Acquisition,
    Method,
    Prediction,
    RandomAcquisition,
    Round,
    Supervision,
    TrainingData,
)


class ContractError(Exception):
    """A plugin's output breaks the contract. The message says how to mend it."""


@dataclass(frozen=True, eq=False)
class Fitted:
    method: Method
    data: TrainingData
    budget: int
    labels: int
    images_opened: int
    seconds: float
    """For choosing this round's questions, and for the fit."""


def clock(device: str) -> float:
    """The time, once the device has finished its queued work."""
    if device != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def fit_seeded(method: Method, data: TrainingData) -> Method:
    random.seed(data.seed)
    np.random.seed(data.seed)  # noqa: NPY002 (plugins and their libraries may use it)
    torch.manual_seed(data.seed)
    method.fit(data)
    return method


def next_questions(rule: Acquisition, this: Round) -> Array:
    """The rule's choice, held to the round's budget. The first round is common to all rules."""
    common = this.method is None and not rule.own_start
    questions = np.asarray((RandomAcquisition() if common else rule).choose(this))
    if questions.shape != this.asked.shape or questions.dtype != bool:
        raise ContractError(f"`choose` must return a boolean mask of shape {this.asked.shape}")
    allowed, new = this.images * len(this.data.schema), questions & ~this.asked
    if new.sum() > allowed:
        raise ContractError(f"`choose` asked for {new.sum()} labels; this round allows {allowed}")
    return np.asarray(new)


def run_protocol(
    new_method: Callable[[], Method],
    rule: Acquisition,
    data: TrainingData,
    truth: Array,
    protocol: Protocol,
) -> Iterator[Fitted]:
    """`truth` has the training images' concepts. Only the oracle sees it."""
    supervision = new_method().supervision
    noise = protocol.annotation_noise if supervision == Supervision.BUDGET else 0.0
    oracle = Oracle(truth, data.schema, data.seed, noise)
    if supervision == Supervision.BUDGET:
        steps = protocol.steps(len(oracle.order))
    else:
        steps = [len(oracle.order) if supervision == Supervision.FULL else 0]
    if supervision != Supervision.BUDGET or not new_method().fits_every_step():
        steps, rule = steps[-1:], RandomAcquisition()
    method, spent = None, 0
    for budget in steps:
        started = clock(data.device)
        this = Round(
            data=data,
            method=method,
            candidates=candidates(oracle.order, oracle.asked),
            asked=oracle.asked.copy(),
            images=budget - spent,
        )
        oracle.ask(next_questions(rule, this))
        data, spent = replace(data, annotations=oracle.annotations), budget
        method = fit_seeded(new_method(), data)
        seconds = clock(data.device) - started
        yield Fitted(method, data, budget, oracle.labels, oracle.images_opened, seconds)


def checked_prediction(returned: object, rows: int, schema: Schema, classes: int) -> Prediction:
    if not isinstance(returned, Prediction):
        raise ContractError(f"`predict` must return a Prediction, not {type(returned).__name__}")
    prediction = returned.as_arrays()
    concepts, task = prediction.concept_probabilities, prediction.task_probabilities
    if concepts is None and prediction.concept_decisions is None:
        raise ContractError("give concept_probabilities or concept_decisions")
    for name, values in vars(prediction).items():
        if values is None:
            continue
        for_task = name == "task_probabilities"
        shape = rows, classes if for_task else schema.width
        if values.shape != shape:
            raise ContractError(
                f"{name} has shape {values.shape}, not {shape}; take its width from "
                f"{'len(data.classes)' if for_task else 'data.schema.width'}, not the labels seen"
            )
        if not np.isfinite(values).all():
            raise ContractError(f"{name} holds NaN or infinity; allow for values never annotated")
        if "probabilities" in name and ((values < 0) | (values > 1)).any():
            raise ContractError(f"{name} leaves [0, 1]; apply a sigmoid or a softmax")
        if "decisions" in name and not np.isin(values, (0, 1)).all():
            raise ContractError(f"{name} must be 0 or 1; apply a threshold")
    if not np.allclose(task.sum(axis=1), 1, atol=1e-2):
        raise ContractError("each row of task_probabilities must sum to 1; apply a softmax")
    return prediction
