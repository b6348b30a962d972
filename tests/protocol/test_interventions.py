"""A correction sets the true value, in the order that a policy asks for."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from benchmark import metrics
from benchmark._checks.planted import SCHEMA, planted
from benchmark._plugins.registry import METHODS
from benchmark._protocol import POLICIES, ContractError, Examination, InterventionPlan, diagnose
from benchmark._protocol.interventions import examine
from benchmark._protocol.rounds import fit_seeded
from benchmark.datasets import Concept, Schema
from benchmark.methods import Head, Inputs, Method, Need, Prediction
from benchmark.methods._concepts.layout import concept_probabilities
from benchmark.methods._concepts.true_scores import TrueScores
from benchmark.methods.linear_probe import LpBudget

RANDOM = np.random.RandomState(0)
LOGITS = RANDOM.randn(500, SCHEMA.width).astype(np.float32) + 1
PROBABILITIES = concept_probabilities(LOGITS, SCHEMA)
KNOWN = RANDOM.randint(0, [2, 3, 2], (500, 3))


@pytest.mark.parametrize(
    ("scores", "to_probabilities"),
    [
        (LOGITS, lambda scores: concept_probabilities(scores, SCHEMA)),
        (LOGITS, expit),
        (PROBABILITIES, lambda scores: scores),
        (7 * PROBABILITIES - 2, lambda scores: (scores + 2) / 7),
        (0.02 * LOGITS + 0.3, lambda scores: expit((scores - 0.3) / 0.02)),
    ],
    ids=["logits", "sigmoids", "probabilities", "scaled probabilities", "cosines"],
)
def test_the_true_value_gets_probability_099_on_any_scale(scores, to_probabilities):
    true_scores = TrueScores.infer(SCHEMA, scores, to_probabilities(scores))
    after = to_probabilities(true_scores.correct(scores, KNOWN))
    truth = SCHEMA.activations(KNOWN)
    assert after[truth == 1] == pytest.approx(0.99, abs=1e-3)
    assert after[truth == 0].max() < 0.011
    assert (true_scores.correct(scores, np.full_like(KNOWN, -1)) == scores).all()


def test_a_value_that_is_never_predicted_can_still_be_set():
    logits = LOGITS - np.array([30, 30, 0, 0, 0], np.float32)
    true_scores = TrueScores.infer(SCHEMA, logits, concept_probabilities(logits, SCHEMA))
    after = concept_probabilities(true_scores.correct(logits, KNOWN), SCHEMA)
    assert (SCHEMA.most_probable(after) == KNOWN).all()


def test_a_correction_does_not_weaken_a_method_that_is_already_sure():
    class Sure(Method):
        """Says yes only if both logits are near their usual 12."""

        head = Head(np.array([[0.0, 1], [0, 1]]), np.array([0.0, -12]))

        def fit(self, data):
            pass

        def predict(self, inputs):
            return Prediction(
                concept_scores=inputs.embeddings,
                concept_probabilities=expit(inputs.embeddings),
                task_probabilities=self.head.probabilities(inputs.embeddings),
            )

    concepts, method = RANDOM.randint(0, 2, (100, 2)), Sure()
    inputs = Inputs(count=100, embeddings=24.0 * concepts - 12)
    schema = Schema((Concept.binary("a"), Concept.binary("b")))
    method.learn_correction_scores(replace(planted(frozenset()).data, schema=schema, train=inputs))
    others = concepts[::-1]
    assert (method.intervene(inputs, others).argmax(axis=1) == others.all(axis=1)).all()


def examination(method):
    problem = planted(frozenset({Need.IMAGE_EMBEDDINGS}))
    noise = np.random.RandomState(1)

    def blurred(inputs):
        blur = 0.5 * noise.randn(*inputs.embeddings.shape).astype(np.float32)
        return replace(inputs, embeddings=inputs.embeddings + blur)

    data = problem.data
    data = replace(
        data, annotations=problem.truth, train=blurred(data.train), val=blurred(data.val)
    )
    fit_seeded(method, data)
    test = blurred(problem.test)
    truth = problem.test_concepts, problem.test_labels, np.ones(3)
    return Examination(method, test, method.predict(test).as_arrays(), SCHEMA, *truth), data


@pytest.mark.parametrize("name", ["vh-cbm-random", "vh-cbm-plus", "lp-budget", "kernel-ridge"])
def test_a_full_correction_mends_a_label_that_follows_from_the_concepts(name):
    exam, _ = examination(METHODS.resolve(name).load()())
    classes = examine(exam, InterventionPlan()).classes["random"]
    assert metrics.task_f1(exam.labels, classes[0]) < 0.9
    assert metrics.task_f1(exam.labels, classes[-1]) == 1


class StandIn(LpBudget):
    def predict(self, inputs):
        plain = super().predict(inputs)
        return replace(plain, task_probabilities=softmax(plain.concept_scores[:, 1:4] ** 3, axis=1))


class Inconsistent(LpBudget):
    def intervene(self, inputs, known):
        return np.full((len(inputs), 3), 1 / 3)


class Logits(LpBudget):
    def intervene(self, inputs, known):
        return np.log(super().intervene(inputs, known))


def test_a_stand_in_head_gets_neither_a_curve_nor_sparsity_figures():
    found = diagnose(*examination(StandIn()), InterventionPlan())
    assert found.interventions is found.head is found.sparse_head_predictions is None
    assert "define `intervene`" in found.why_no_interventions


def test_intervene_is_held_to_the_contract():
    found = diagnose(*examination(Inconsistent()), InterventionPlan())
    assert found.interventions is None
    assert "differs from `predict`" in found.why_no_interventions
    with pytest.raises(ContractError, match="apply a softmax"):
        diagnose(*examination(Logits()), InterventionPlan())


class FirstConceptDecides(Method):
    """Unsure of all four concepts, and a little less so of the only one that matters."""

    head = Head(np.array([[0.0, 3], [0, 0], [0, 0], [0, 0]]), np.zeros(2))

    def fit(self, data):
        pass

    def predict(self, inputs):
        return Prediction(
            concept_scores=inputs.embeddings,
            concept_probabilities=expit(inputs.embeddings),
            task_probabilities=self.head.probabilities(inputs.embeddings),
        )

    def intervene(self, inputs, known):
        return self.head.probabilities(np.where(known < 0, inputs.embeddings, 10 * known - 5))

    def correction_order(self, inputs):
        return lambda known: np.tile([3, 2, 1, 4], (len(known), 1))

    def score_std(self, inputs):
        return np.tile([2, 4, 3, 1], (len(inputs), 1))


def test_policies_that_look_ahead_correct_the_deciding_concept_first():
    schema = Schema(tuple(Concept.binary(name) for name in "abcd"))
    concepts = RANDOM.randint(0, 2, (4_000, 4))
    scores = logit(np.tile([0.7, 0.5, 0.5, 0.5], (4_000, 1)))
    inputs, method = Inputs(count=4_000, embeddings=scores), FirstConceptDecides()
    truth = concepts, concepts[:, 0], np.ones(2)
    exam = Examination(method, inputs, method.predict(inputs), schema, *truth)
    found = examine(exam, InterventionPlan(POLICIES, error_rate=0.2))
    accuracy = {name: (steps == exam.labels).mean(axis=1) for name, steps in found.classes.items()}
    assert found.shares.tolist() == [0, 0.25, 0.5, 0.75, 1]
    for policy in ("ectp", "coop", "greedy"):
        assert accuracy[policy] == pytest.approx([0.5, 1, 1, 1, 1], abs=0.02), policy
    assert accuracy["uncertain"] == pytest.approx([0.5, 0.5, 0.5, 0.5, 1], abs=0.02)
    assert accuracy["own"] == pytest.approx([0.5, 0.5, 1, 1, 1], abs=0.02)
    assert accuracy["std"] == pytest.approx([0.5, 0.5, 0.5, 1, 1], abs=0.02)
    assert accuracy["random"] == pytest.approx([0.5, 0.625, 0.75, 0.875, 1], abs=0.02)
    assert accuracy["erring"][-1] == pytest.approx(0.8, abs=0.02)
