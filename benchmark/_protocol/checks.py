"""What a method returns, held to the contract before anything is scored."""

from functools import partial

import numpy as np

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods import Corrector, Inputs, Method, Prediction


class ContractError(Exception):
    """A plugin's output breaks the contract. The message says how to mend it."""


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
        leading = values.shape[:-1] if name == "concept_vectors" else values.shape
        if leading != shape:
            raise ContractError(
                f"{name} has shape {leading}, not {shape}; take its width from "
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


def checked_corrector(method: Method, inputs: Inputs, classes: int) -> Corrector:
    """Corrects these images any number of times, or raises NotImplementedError."""
    has_own = type(method).intervene is not Method.intervene
    correct = partial(method.intervene, inputs) if has_own else method.corrector(inputs)

    def checked(known: Array) -> Array:
        # A copy, because a policy goes on using its table.
        probabilities = np.asarray(correct(known.copy()), dtype=np.float32)
        if probabilities.shape != (len(inputs), classes):
            raise ContractError(
                f"`intervene` gave shape {probabilities.shape}, not {(len(inputs), classes)}"
            )
        if not (probabilities.min() >= 0 and np.allclose(probabilities.sum(axis=1), 1, atol=1e-2)):
            raise ContractError("`intervene` must give task probabilities; apply a softmax")
        return probabilities

    return checked


def checked_priorities(returned: object, shape: tuple[int, ...]) -> Array:
    priorities = np.asarray(returned, dtype=np.float32)
    if priorities.shape != shape or not np.isfinite(priorities).all():
        raise ContractError(f"`correction_order` must give {shape} finite priorities")
    return priorities
