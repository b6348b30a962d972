"""The controls, kernel ridge, and the default state."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge as Reference
from test_methods import fitted

from benchmark import metrics
from benchmark._checks.planted import SCHEMA
from benchmark.methods import State, restore_state, saved_state
from benchmark.methods._solvers.ridge import Ridge
from benchmark.methods._training.scaling import unit_rows
from benchmark.methods.kernel_ridge import rbf


def test_class_lookup_knows_what_the_class_decides_and_nothing_else():
    method, problem = fitted("class-lookup")
    truth, scores = SCHEMA.activations(problem.test_concepts), method.predict(problem.test)
    auc = metrics.per_concept(metrics.concept_roc_auc, truth, scores.concept_scores)
    assert auc[1:4].min() > 0.99
    assert auc[[0, 4]].max() < 0.7


def test_class_lookup_takes_a_correction_as_evidence_of_the_class():
    method, problem = fitted("class-lookup")
    vague = replace(
        problem.test, embeddings=0 * problem.test.embeddings + method._probe.scaler.mean
    )
    corrected = method.intervene(vague, problem.test_concepts)
    assert (corrected.argmax(axis=1) == problem.test_labels).all()


def test_the_black_box_needs_no_concept():
    method, problem = fitted("black-box")
    assert (method.predict(problem.test).task_probabilities.argmax(1) == problem.test_labels).all()


def test_true_concepts_decide_the_label():
    method, problem = fitted("true-concepts")
    other = (problem.test_concepts + 1) % [2, 3, 2]
    assert (method.predict(problem.test).task_probabilities.argmax(1) == problem.test_labels).all()
    assert (method.intervene(problem.test, other).argmax(axis=1) == other[:, 1]).all()


def test_kernel_ridge_and_its_leave_one_out_are_scikit_learns():
    random = np.random.RandomState(0)
    points = unit_rows(random.randn(30, 5)).astype(np.float32)
    targets = random.randn(30, 2).astype(np.float32)
    ridge = Ridge(rbf(points, points, 0.5), 0.1)
    weights, left_out = ridge.solve(targets), ridge.left_out(targets)
    reference = Reference(alpha=0.1, kernel="rbf", gamma=2)
    assert weights == pytest.approx(reference.fit(points, targets).dual_coef_, abs=1e-3)
    without_first = reference.fit(points[1:], targets[1:]).predict(points[:1])
    assert left_out[:1] == pytest.approx(without_first, abs=1e-3)


def test_a_value_seen_once_keeps_its_scores_the_right_way_up():
    def once(data):
        annotations = data.annotations.copy()
        annotations[np.flatnonzero(annotations[:, 0] == 1)[1:], 0] = -1
        return replace(data, annotations=annotations)

    method, problem = fitted("kernel-ridge", once)
    scores = method.predict(problem.test).concept_scores[:, 0]
    assert metrics.concept_roc_auc(problem.test_concepts[:, 0], scores) > 0.5


@pytest.mark.parametrize("name", ["lp-budget", "class-lookup", "kernel-ridge", "labo+cal"])
def test_the_default_state_is_arrays_and_json(name):
    method, problem = fitted(name)
    state, restored = saved_state(method), type(method)()
    stored = State(state.arrays, json.loads(json.dumps(state.values)))
    restore_state(restored, stored, SCHEMA, problem.data.classes)
    known = np.where(np.arange(3) == 1, problem.test_concepts, -1)
    assert (restored.intervene(problem.test, known) == method.intervene(problem.test, known)).all()


def test_an_attribute_that_cannot_be_stored_is_named():
    method, _ = fitted("lp-budget")
    method.model = [Reference()]
    with pytest.raises(NotImplementedError, match=r"self\.model holds a KernelRidge"):
        method.get_state()
