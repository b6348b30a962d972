"""An expert corrects each test image's concepts, in the order that a policy chooses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import entr, rel_entr

from benchmark._common import Array
from benchmark._protocol.checks import checked_corrector, checked_priorities
from benchmark._protocol.oracle import with_uniform_errors
from benchmark.datasets import UNKNOWN, Schema
from benchmark.methods import SAME_PROBABILITY, Corrector, Inputs, Method, Prediction
from benchmark.metrics import least_confidence

POLICIES = ("random", "uncertain", "own", "std", "ectp", "coop", "greedy", "erring")
_MOST_STEPS = 10
_LEAST_PROBABILITY = 1e-12
# CooP's weight of the change in the label against the concept's entropy. Its authors tune the two
# on validation concept labels, which here would be paid for, so one ratio serves all datasets.
_COOP_CHANGE_WEIGHT = 10.0


@dataclass(frozen=True)
class InterventionPlan:
    policies: tuple[str, ...] = POLICIES[:4]
    error_rate: float = 0.1
    """Of the expert of the `erring` policy, who corrects in random order."""


@dataclass(frozen=True, eq=False)
class Interventions:
    shares: Array
    """(steps,) the share of each image's concepts that is corrected, from 0 to 1."""
    classes: dict[str, Array]
    """For each policy, the (steps, images) classes that the method then predicts."""


@dataclass(frozen=True, eq=False)
class Examination:
    """One fitted method on some images, whose true concepts and labels the expert knows."""

    method: Method
    inputs: Inputs
    prediction: Prediction
    schema: Schema
    concepts: Array
    labels: Array
    class_weights: Array
    """(classes,). The label is the class with the largest probability times its weight."""

    @cached_property
    def task_probabilities(self) -> Corrector:
        classes = self.prediction.task_probabilities.shape[1]
        return checked_corrector(self.method, self.inputs, classes)

    @cached_property
    def value_probabilities(self) -> list[Array]:
        """For each concept, the predicted (images, values) probabilities."""
        probabilities = self.prediction.concept_probabilities
        assert probabilities is not None
        blocks = [probabilities[:, columns] for columns in self.schema.slices]
        blocks = [np.hstack([1 - b, b]) if b.shape[1] == 1 else b for b in blocks]
        return [b / np.maximum(b.sum(axis=1, keepdims=True), _LEAST_PROBABILITY) for b in blocks]

    def outcomes(self, known: Array, concept: int) -> Iterator[tuple[Array, Array]]:
        """For each value that the expert may give: its chance, and the task probabilities."""
        for value, chance in enumerate(self.value_probabilities[concept].T):
            supposed = known.copy()
            supposed[:, concept] = value
            yield chance, self.task_probabilities(supposed)


def _ectp(exam: Examination, known: Array, present: Array, concept: int) -> Array:
    """Σ_v p(v) · KL(p(y | v) ‖ p(y)) (Shin et al., 2023)."""
    present = np.maximum(present, _LEAST_PROBABILITY)
    outcomes = exam.outcomes(known, concept)
    return np.asarray(sum(p * rel_entr(after, present).sum(axis=1) for p, after in outcomes))


def _coop(exam: Examination, known: Array, present: Array, concept: int) -> Array:
    """H(concept) in bits + β · |Σ_v p(v) · p(ŷ | v) − p(ŷ)| (Chauhan et al., 2023)."""
    leading = np.arange(len(present)), present.argmax(axis=1)
    expected = sum(chance * after[leading] for chance, after in exam.outcomes(known, concept))
    entropy = entr(exam.value_probabilities[concept]).sum(axis=1) / np.log(2)
    return np.asarray(entropy + _COOP_CHANGE_WEIGHT * np.abs(expected - present[leading]))


def _greedy(exam: Examination, known: Array, present: Array, concept: int) -> Array:
    """The true class's probability after the true correction, which only an oracle knows."""
    corrected = known.copy()
    corrected[:, concept] = exam.concepts[:, concept]
    return np.asarray(exam.task_probabilities(corrected)[np.arange(len(known)), exam.labels])


_LOOKING_AHEAD = {"ectp": _ectp, "coop": _coop, "greedy": _greedy}
_NEED_PROBABILITIES = {"uncertain", "ectp", "coop"}


def _look_ahead(policy: str, exam: Examination, known: Array, present: Array) -> Array:
    """(images, concepts) priorities: the highest is corrected next."""
    of_concept = partial(_LOOKING_AHEAD[policy], exam, known, present)
    return np.stack([of_concept(concept) for concept in range(len(exam.schema))], axis=1)


Order = Callable[[Array, Array], Array]
"""From the corrections so far, and the task probabilities with them, to the priorities."""


def _order(policy: str, exam: Examination) -> Order:
    """Raises NotImplementedError if the method lacks what the policy goes by."""
    probabilities = exam.prediction.concept_probabilities
    if policy in _NEED_PROBABILITIES and probabilities is None:
        raise NotImplementedError
    if policy in _LOOKING_AHEAD:
        return partial(_look_ahead, policy, exam)
    if policy == "own":
        own = exam.method.correction_order(exam.inputs)
        return lambda known, _: checked_priorities(own(known.copy()), known.shape)
    if policy == "uncertain":
        assert probabilities is not None
        fixed = least_confidence(probabilities, exam.schema.owners)
    elif policy == "std":
        spread = exam.method.score_std(exam.inputs)
        fixed = np.stack([spread[:, own].mean(axis=1) for own in exam.schema.slices], axis=1)
    else:
        fixed = np.random.RandomState(0).rand(*exam.concepts.shape)
    return lambda *_: fixed


def _turns(priorities: Array) -> Array:
    """(images, concepts): 0 for each image's highest priority, 1 for its next, and so on."""
    return np.argsort(np.argsort(-priorities, axis=1, kind="stable"), axis=1).astype(np.int32)


def _follow(order: Order, exam: Examination, answers: Array, counts: Array) -> Array:
    """(steps, images) classes, once `counts` concepts of each image have been corrected."""
    asked = np.zeros(answers.shape, dtype=bool)
    known = np.full_like(answers, UNKNOWN)
    present = exam.prediction.task_probabilities
    classes = [(present * exam.class_weights).argmax(axis=1)]
    last_priorities = None
    for count in counts[1:]:
        if count < len(exam.schema):
            priorities = order(known, present)
            if priorities is not last_priorities:  # A fixed order is sorted once.
                turns = _turns(np.where(asked, np.inf, priorities))
            last_priorities = priorities
            asked = turns < count
        else:
            asked[:] = True
        known = np.where(asked, answers, UNKNOWN).astype(answers.dtype)
        present = exam.task_probabilities(known)
        classes.append((present * exam.class_weights).argmax(axis=1))
    return np.stack(classes).astype(np.int32)


def examine(exam: Examination, plan: InterventionPlan) -> Interventions:
    """Raises NotImplementedError, with the reason, if the method cannot be corrected."""
    untouched = exam.task_probabilities(np.full_like(exam.concepts, UNKNOWN))
    if not np.allclose(untouched, exam.prediction.task_probabilities, atol=SAME_PROBABILITY):
        raise NotImplementedError("with nothing corrected, `intervene` differs from `predict`")
    if (exam.concepts == UNKNOWN).all():
        raise NotImplementedError("no test image has a concept label to correct it with")
    counts = np.unique(np.linspace(0, len(exam.schema), _MOST_STEPS + 1).round().astype(int))
    classes = {}
    for policy in plan.policies:
        try:
            order = _order(policy, exam)
        except NotImplementedError:
            continue
        error_rate = plan.error_rate if policy == "erring" else 0.0
        answers = with_uniform_errors(exam.concepts, exam.schema, error_rate, seed=0)
        classes[policy] = _follow(order, exam, answers, counts)
    return Interventions(counts / len(exam.schema), classes)
