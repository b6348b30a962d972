import importlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from support import python

from benchmark._checks.planted import SCHEMA, planted
from benchmark._protocol.rounds import fit_seeded
from benchmark.datasets import InputError
from benchmark.methods import Need
from benchmark.methods._acquisition.coverage import _KERNEL, _NOISE, most_informative
from benchmark.methods._gp import posterior as gp
from benchmark.methods._gp.closed_form import ClosedFormGp
from benchmark.methods._gp.labels import Channels
from benchmark.methods._gp.left_out import LeftOutMeans
from benchmark.methods._gp.scores import Mixing
from benchmark.methods._training.scaling import unit_rows
from benchmark.methods._training.tensors import tensor
from benchmark.methods.vh_cbm import VhCbmRandom
from benchmark.methods.vh_cbm_focus import VhCbmFocus
from benchmark.methods.vh_cbm_plus import VhCbmPlus

PROBLEM = planted(frozenset({Need.IMAGE_EMBEDDINGS}))
POINTS, TEST = (
    tensor(unit_rows(each.embeddings))
    for each in (PROBLEM.data.train.select(np.arange(60)), PROBLEM.test)
)
LABELS = np.where(np.random.RandomState(0).rand(60, 3) < 0.3, -1, PROBLEM.truth[:60])
ANNOTATED = replace(PROBLEM.data, annotations=np.vstack([LABELS, np.full((60, 3), -1)]))
CHANNELS = Channels(SCHEMA)
OBSERVED = CHANNELS.observe(LABELS, torch.device("cpu"))


def reference(kernel, channel, constant):
    """scikit-learn's exact GP for one channel, on the rows that have its label."""
    targets, precisions = (each[:, channel].numpy() for each in OBSERVED)
    rows = precisions > 0
    model = GaussianProcessRegressor(
        kernel.variance * RBF(kernel.lengthscale), alpha=1 / precisions[rows], optimizer=None
    )
    return model.fit(POINTS[rows].double().numpy(), targets[rows] - constant)


def test_targets_match_the_moments_of_the_dirichlets_gamma_variables():
    targets, precisions = (each[LABELS[:, 1] >= 0, 2:5] for each in OBSERVED)
    concentration = torch.eye(3).double()[LABELS[LABELS[:, 1] >= 0, 1]] + 0.01
    log_normal = torch.distributions.LogNormal(targets, precisions.rsqrt())
    torch.testing.assert_close(log_normal.mean, concentration)
    torch.testing.assert_close(log_normal.variance, concentration)


@pytest.mark.parametrize("solver", [gp.ExactPosterior, gp.InducingPosterior])
@pytest.mark.parametrize("kernel", [gp.Kernel(0.7, 2.0), gp.Kernel(4.0, 4_096.0)])
def test_posterior_is_scikit_learns_exact_gp(solver, kernel):
    ours = solver(kernel, POINTS, *OBSERVED)
    mean, variance = ours.predict(TEST)
    assert torch.equal(ours.means(TEST), mean)
    for channel, constant in enumerate(ours.constant.tolist()):
        theirs = reference(kernel, channel, constant)
        # The marginal likelihood's slope in the constant mean.
        assert abs(theirs.alpha_.sum()) < 1e-4
        centred, std = theirs.predict(TEST.double().numpy(), return_std=True)
        np.testing.assert_allclose(mean[:, channel], centred + constant, atol=1e-3, rtol=1e-3)
        np.testing.assert_allclose(variance[:, channel], std**2, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("solver", [gp.ExactPosterior, gp.InducingPosterior])
def test_samples_have_the_posteriors_joint_covariance(solver):
    kernel, places = gp.Kernel(1.0, 4.0), torch.cat([TEST[:3], TEST[:1], POINTS[:2]])
    samples = solver(kernel, POINTS, *OBSERVED).deviations(places, 1_500, seed=0)
    for channel in (0, 3):
        _, covariance = reference(kernel, channel, 0).predict(places.double(), return_cov=True)
        sampled = np.cov(samples[:, :, channel].T)
        np.testing.assert_allclose(sampled, covariance, atol=0.12 * covariance.max())


@pytest.mark.parametrize("solver", [gp.ExactPosterior, gp.InducingPosterior])
def test_leave_one_out_equals_refitting_without_the_label(solver, monkeypatch):
    monkeypatch.setattr(gp, "INDUCING_POINTS", 20)
    monkeypatch.setattr(gp, "MEAN_PRIOR_PRECISION", 1e12)  # Holds the constant mean at 0.
    kernel, (targets, precisions) = gp.Kernel(1.0, 30.0), OBSERVED
    left_out = solver(kernel, POINTS, *OBSERVED).leave_one_out()
    for row in (1, 17):
        without = precisions.index_fill(0, torch.tensor(row), 0)
        refitted = solver(kernel, POINTS, targets, without).predict(POINTS[row : row + 1])
        for ours, theirs in zip(left_out, refitted, strict=True):
            torch.testing.assert_close(ours[row], theirs[0], atol=1e-3, rtol=1e-3)


def test_approximate_variances_hardly_move_a_probability_and_are_saved_as_such(monkeypatch):
    exact = ClosedFormGp.fit(POINTS, LABELS, SCHEMA)
    monkeypatch.setattr(gp, "_COSTLY_UPDATES", 0)
    quick = ClosedFormGp.fit(POINTS, LABELS, SCHEMA)
    assert exact.exact_variances
    assert not quick.exact_variances
    theirs, ours = exact.predict(TEST), quick.predict(TEST)
    assert 0 < (ours.std / theirs.std - 1).abs().mean() < 0.1
    torch.testing.assert_close(ours.probabilities(), theirs.probabilities(), atol=0.01, rtol=0)
    state = quick.state()
    torch.testing.assert_close(ClosedFormGp.from_state(state, SCHEMA).predict(TEST).std, ours.std)


@pytest.mark.parametrize("method", [VhCbmRandom, VhCbmPlus])
def test_approximate_variances_do_not_choose_the_questions(method, monkeypatch):
    exact = fit_seeded(method(), ANNOTATED)
    monkeypatch.setattr(gp, "_COSTLY_UPDATES", 0)
    quick = fit_seeded(method(), ANNOTATED)
    assert not np.array_equal(quick.score_std(PROBLEM.test), exact.score_std(PROBLEM.test))
    np.testing.assert_array_equal(*(m.uncertainty(PROBLEM.test, SCHEMA) for m in (quick, exact)))


def test_many_annotations_move_to_inducing_points(monkeypatch):
    monkeypatch.setattr(gp, "EXACT_UP_TO", 50)
    monkeypatch.setattr(gp, "INDUCING_POINTS", 30)
    model = ClosedFormGp.fit(POINTS, LABELS, SCHEMA)
    assert "inducing" in model.details()["solver"]
    values = SCHEMA.most_probable(model.predict(TEST).probabilities().numpy())
    assert (values == PROBLEM.test_concepts).mean() > 0.9


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_identical_points_with_conflicting_labels_stay_finite(dtype):
    points = POINTS[:40].to(dtype, copy=True)
    points[:20] = points[0]
    scores = ClosedFormGp.fit(points, PROBLEM.truth[:40], SCHEMA).predict(points)
    assert scores.mean.isfinite().all()
    assert 0.1 < scores.probabilities()[0, 0] < 0.9


def test_probabilities_are_the_expected_softmax_of_the_mixed_latents():
    torch.manual_seed(0)
    mean, variance = torch.randn(4, 7), 3 * torch.rand(4, 7)
    matrices = [torch.randn(2, 2, 2), torch.randn(1, 3, 3)]
    offsets = [torch.randn(2, 2), torch.randn(1, 3)]
    latent = mean + variance.sqrt() * torch.randn(200_000, 4, 7)
    expected = [
        (latent[..., own] @ matrices[group][n] + offsets[group][n]).softmax(-1).mean(0)[:, first:]
        for own, group, n, first in (
            (slice(0, 2), 0, 0, 1),
            (slice(2, 5), 1, 0, 0),
            (slice(5, 7), 0, 1, 1),
        )
    ]
    ours = Mixing(CHANNELS, matrices, offsets)(mean, variance).probabilities()
    torch.testing.assert_close(ours, torch.cat(expected, dim=1), atol=0.015, rtol=0)


@pytest.fixture
def variational():
    try:
        return importlib.import_module("benchmark.methods._gp.variational")
    except InputError as error:
        pytest.skip(str(error))


def test_svgp_loads_on_a_torch_without_its_script_compiler():
    code = """import torch
vars(torch.jit).pop("script", None)
import benchmark.methods._gp.variational
print(hasattr(torch.jit, "script"))"""
    assert python(code).strip().endswith("False")


def test_svgp_learns_samples_and_is_restored(variational):
    config = VhCbmRandom.Config(solver="svgp", svgp_steps=100)
    data = replace(PROBLEM.data, annotations=np.vstack([PROBLEM.truth[:40], np.full((80, 3), -1)]))
    method, restored = fit_seeded(VhCbmRandom(config), data), VhCbmRandom(config)
    restored.set_state(method.get_state(), SCHEMA, data.classes)
    probabilities = method.predict(PROBLEM.test).concept_probabilities
    assert (SCHEMA.most_probable(probabilities) == PROBLEM.test_concepts).mean() > 0.8
    again = restored.predict(PROBLEM.test).concept_probabilities
    np.testing.assert_allclose(again, probabilities, atol=1e-5)
    samples = method.posterior_samples(PROBLEM.test, 400, seed=0)
    np.testing.assert_allclose(samples.mean(axis=0), probabilities, atol=0.08)


@pytest.mark.parametrize("variant", [VhCbmRandom, VhCbmPlus])
def test_posterior_samples_average_to_the_prediction(variant):
    method = fit_seeded(variant(), ANNOTATED)
    twice = PROBLEM.test.select(np.tile(np.arange(20), 2))
    samples = method.posterior_samples(twice, 300, seed=1)
    expected = method.predict(twice).concept_probabilities
    np.testing.assert_allclose(samples.mean(axis=0), expected, atol=0.05)
    np.testing.assert_allclose(samples[:, :20], samples[:, 20:], atol=5e-3)
    assert samples.std(axis=0).max() > 0.02


def test_the_papers_training_reaches_the_closed_form_posterior(variational):
    torch.manual_seed(0)
    observed = [each[:, :2] for each in CHANNELS.observe(PROBLEM.truth[:20], torch.device("cpu"))]
    model = variational.ConceptSvgp(POINTS[:20], 2)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_("variational_distribution" in name or "constant" in name)
    model.train_on(POINTS[:20], *(each.float() for each in observed), steps=1_500)
    mean, _ = gp.ExactPosterior(gp.Kernel(1.41, 1.0), POINTS[:20], *observed).predict(TEST)
    torch.testing.assert_close(model(TEST).mean.T, mean, atol=0.1, rtol=0)


def test_coverage_is_the_greedy_reduction_of_variance():
    weights, chosen = np.linspace(0.1, 1, 30), []

    def variance_left(picks):
        known = torch.cat([POINTS[:5], TEST[picks]])
        cross = _KERNEL(known, TEST[:30])
        gram = _KERNEL(known, known) + _NOISE * torch.eye(len(known))
        return weights @ (1 - (cross * torch.linalg.solve(gram, cross)).sum(0)).numpy()

    for _ in range(6):
        chosen.append(min(set(range(30)) - set(chosen), key=lambda n: variance_left([*chosen, n])))
    assert most_informative(POINTS[:5].numpy(), TEST[:30].numpy(), weights, 6).tolist() == chosen


@pytest.mark.parametrize("kernel", [gp.Kernel(0.7, 2.0), gp.Kernel(4.0, 4_096.0)])
def test_left_out_means_of_sparse_labels_are_the_posteriors(kernel, monkeypatch):
    monkeypatch.setattr("benchmark.methods._gp.left_out._MANY_MISSING", 1)
    targets, precisions = (each.clone() for each in OBSERVED)
    precisions[:, :2] = 0  # A concept without any label.
    left_out = LeftOutMeans(CHANNELS, POINTS, targets, precisions)
    expected, _ = gp.condition(kernel, POINTS, targets, precisions).leave_one_out()
    assert left_out._apart
    known = precisions > 0
    torch.testing.assert_close(left_out(kernel)[known], expected[known], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("method", [VhCbmPlus, VhCbmFocus])
def test_a_fit_does_not_depend_on_the_fits_before_it(method):
    def fitted(data):
        return fit_seeded(method(), data).predict(PROBLEM.test).concept_probabilities

    is_annotated = np.arange(len(PROBLEM.truth))[:, None] < 60
    data = replace(PROBLEM.data, annotations=np.where(is_annotated, PROBLEM.truth, -1))
    unseen = replace(data, train=replace(data.train))
    fitted(replace(data, labels=data.labels[::-1]))
    after_other_labels = fitted(data)
    fitted(replace(data, annotations=np.roll(data.annotations, 1, axis=0)))
    np.testing.assert_array_equal(after_other_labels, fitted(unseen))
    np.testing.assert_array_equal(fitted(data), after_other_labels)


@pytest.mark.parametrize("kernel", [gp.Kernel(0.5, 0.125), gp.Kernel(4.0, 4_096.0)])
@pytest.mark.parametrize("dimensions", [3, 200])
def test_updates_of_high_rank_and_either_sign_give_the_direct_posterior(kernel, dimensions):
    random = np.random.RandomState(0)
    points = tensor(unit_rows(random.randn(420, dimensions)))
    points[1] = points[0]
    annotations = random.choice([-1, 0, 1], (400, len(SCHEMA)), p=[0.4, 0.4, 0.2])
    targets, precisions = Channels(SCHEMA).observe(annotations, points.device)
    ours = gp.ExactPosterior(kernel, points[:400], targets, precisions)
    mean, variance = ours.predict(points[400:])
    for channel, constant in enumerate(ours.constant):
        rows = precisions[:, channel].nonzero()[:, 0]
        gram = kernel(points[rows], points[rows]) + torch.diag(1 / precisions[rows, channel])
        across = kernel(points[rows], points[400:])
        weights = torch.linalg.solve(gram, across)
        direct = constant + (targets[rows, channel] - constant) @ weights
        np.testing.assert_allclose(mean[:, channel], direct, atol=1e-4)
        direct = kernel.variance - (weights * across).sum(dim=0)
        np.testing.assert_allclose(variance[:, channel], direct, rtol=1e-3)
