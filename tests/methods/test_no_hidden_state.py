"""A fitted method holds its model, and nothing of the data or of earlier calls."""

import pickle
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pytest

import benchmark
from benchmark._checks.method_checks import MethodChecks, NotOfferedError
from benchmark._checks.planted import planted
from benchmark._plugins import METHODS
from benchmark._protocol import fit_seeded
from benchmark._protocol.reuse import lasting, predicting_once
from benchmark.datasets import InputError
from benchmark.methods import Inputs, Need
from benchmark.methods._neural.encoders import FineTunedCnn
from benchmark.methods.cem import Cem
from benchmark.methods.linear_probe import LpBudget

ON_EMBEDDINGS = [
    name
    for name, entry in METHODS.entries.items()
    if entry.load().needs <= {Need.IMAGE_EMBEDDINGS, Need.PATCH_TOKENS}
    and entry.load().supervision == "budget"
]


def annotated(problem, rows=40):
    annotations = problem.truth.copy()
    annotations[rows:] = -1
    return replace(problem.data, annotations=annotations)


def pickled_size(method, rows, dimensions):
    X = np.random.RandomState(0).randn(rows, dimensions)
    concepts = np.where(np.arange(rows)[:, None] < 40, X[:, :2] > 0, np.nan)
    model = benchmark.ConceptClassifier(method).fit(X, X[:, 0] > 0, concepts=concepts)
    model.predict(X, known=concepts)
    return len(pickle.dumps(model))


def test_a_pickled_probe_is_a_few_kilobytes():
    assert pickled_size("lp-budget", 4_000, 256) < 7_000


@pytest.mark.parametrize("name", ON_EMBEDDINGS)
def test_a_pickle_does_not_grow_with_the_unannotated_rows(name):
    assert pickled_size(name, 1_200, 8) < pickled_size(name, 100, 8) + 2_000


@pytest.mark.parametrize("name", ON_EMBEDDINGS)
def test_inputs_that_are_refilled_in_place_get_new_answers(name):
    method_class = METHODS.resolve(name).load()
    problem = planted(frozenset(method_class.needs))
    method = fit_seeded(method_class(), annotated(problem))
    inputs, other = (problem.test.select(np.arange(start, start + 30)) for start in (0, 30))
    known = np.full((30, 3), -1)

    def answers(images):
        return np.hstack([method.predict(images).concept_scores, method.intervene(images, known)])

    answers(inputs)
    for form, values in vars(other).items():
        if isinstance(values, np.ndarray):
            getattr(inputs, form)[:] = values
    np.testing.assert_array_equal(answers(inputs), answers(other))


def test_only_the_protocols_inputs_keep_work_and_only_for_an_equal_basis():
    plain = Inputs(count=1, embeddings=np.zeros((1, 2)))
    kept = lasting(plain)
    for inputs, reuses in ((kept, True), (plain, False), (replace(kept, count=1), False)):
        first = inputs.once("work", np.arange(3), object)
        assert (inputs.once("work", np.arange(3), object) is first) == reuses
        assert inputs.once("work", np.arange(4), object) is not first


def test_predictions_are_kept_only_for_the_method_under_test_and_only_meanwhile():
    problem = planted(frozenset(LpBudget.needs))
    tested, other = (fit_seeded(LpBudget(), annotated(problem, rows)) for rows in (20, 40))
    inputs = lasting(problem.test)
    with predicting_once(tested, inputs):
        kept = inputs._predicted_by(tested)
        assert inputs._predicted_by(tested) is kept
        assert not np.allclose(inputs._predicted_by(other).concept_scores, kept.concept_scores)
    assert inputs._predicted_by(tested) is not kept


def test_a_method_that_is_fitted_by_hand_says_what_corrections_need():
    problem, method = planted(frozenset(LpBudget.needs)), LpBudget()
    method.fit(annotated(problem))
    with pytest.raises(InputError, match=r"self\.learn_corrections\(data\)"):
        method.intervene(problem.test, problem.test_concepts)
    method.learn_corrections(problem.data)
    corrected = method.intervene(problem.test, problem.test_concepts)
    assert (corrected.argmax(axis=1) == problem.test_labels).all()


def on_pixels(base):
    class OnPixels(base):
        encoder_type, needs = FineTunedCnn, FineTunedCnn.needs

        @dataclass(frozen=True)
        class Config(base.Config, FineTunedCnn.Config):
            size: int = 32
            min_steps: int = 6
            batch_size: int = 32
            epochs: float = 1

    return OnPixels


@pytest.mark.parametrize("name", ["cem", "prob-cbm", "pcbm-h"])
def test_a_network_on_pixels_keeps_the_contract(name):
    passed = []
    for check in MethodChecks(on_pixels(METHODS.resolve(name).load())).all():
        with suppress(NotOfferedError):
            check.run()
            passed.append(check.name)
    assert "saved and restored" in passed


def test_the_one_loop_trains_the_cnn():
    problem, method_class = planted(FineTunedCnn.needs), on_pixels(Cem)

    def first_layer(rate):
        method = fit_seeded(
            method_class(method_class.Config(cnn_learning_rate=rate)), annotated(problem)
        )
        return next(method.network.encoder.parameters()).detach()

    assert (first_layer(1e-3) - first_layer(1e-12)).abs().max() > 1e-3
