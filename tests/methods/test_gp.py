import gpytorch
import numpy as np
import pytest
import torch

from benchmark._plugins.planted import SCHEMA, planted
from benchmark.methods import Need
from benchmark.methods._acquisition.coverage import _KERNEL, _NOISE, most_informative
from benchmark.methods._gp import posterior as gp
from benchmark.methods._gp.belief import Belief, Mixing
from benchmark.methods._gp.closed_form import ClosedFormGp
from benchmark.methods._gp.labels import Channels
from benchmark.methods._gp.variational import ConceptSvgp
from benchmark.methods._parts.numerics import tensor
from benchmark.methods._parts.scaling import unit_rows

PROBLEM = planted(frozenset({Need.IMAGE_EMBEDDINGS}))
POINTS, TEST = (
    tensor(unit_rows(each.embeddings))
    for each in (PROBLEM.data.train.select(np.arange(60)), PROBLEM.test)
)
LABELS = np.where(np.random.RandomState(0).rand(60, 3) < 0.3, -1, PROBLEM.truth[:60])
CHANNELS = Channels(SCHEMA)
OBSERVED = CHANNELS.observe(LABELS, torch.device("cpu"))


class Reference(gpytorch.models.ExactGP):
    def __init__(self, points, targets, noise, kernel, constant):
        super().__init__(points, targets, gpytorch.likelihoods.FixedNoiseGaussianLikelihood(noise))
        self.mean = gpytorch.means.ConstantMean().double()
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel()).double()
        self.mean.constant, self.kernel.outputscale = constant, kernel.variance
        self.kernel.base_kernel.lengthscale = kernel.lengthscale

    def forward(self, points):
        return gpytorch.distributions.MultivariateNormal(self.mean(points), self.kernel(points))


def test_targets_are_gpytorchs_dirichlet_transform():
    known = LABELS[:, 1] >= 0
    theirs = gpytorch.likelihoods.DirichletClassificationLikelihood(tensor(LABELS[known, 1]), 0.01)
    targets, precisions = (each[known, 2:5].T.float() for each in OBSERVED)
    torch.testing.assert_close(targets, theirs.transformed_targets)
    torch.testing.assert_close(1 / precisions, theirs.noise)


@pytest.mark.parametrize("solver", [gp.ExactPosterior, gp.InducingPosterior])
@pytest.mark.parametrize("kernel", [gp.Kernel(0.7, 2.0), gp.Kernel(4.0, 4_096.0)])
def test_posterior_is_gpytorchs_exact_gp(solver, kernel):
    ours = solver(kernel, POINTS, *OBSERVED)
    mean, variance = ours.predict(TEST)
    for channel, (targets, precisions) in enumerate(zip(*(o.T for o in OBSERVED), strict=True)):
        rows = precisions > 0
        given = POINTS[rows].double(), targets[rows]
        model = Reference(*given, 1 / precisions[rows], kernel, ours.constant[channel])
        model.likelihood(model(given[0])).log_prob(given[1]).backward()
        assert abs(model.mean.raw_constant.grad) < 1e-4
        theirs = model.eval()(TEST.double())
        torch.testing.assert_close(mean[:, channel].double(), theirs.mean, atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(
            variance[:, channel].double(), theirs.variance, atol=1e-3, rtol=1e-3
        )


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


def test_many_annotations_move_to_inducing_points(monkeypatch):
    monkeypatch.setattr(gp, "EXACT_UP_TO", 50)
    monkeypatch.setattr(gp, "INDUCING_POINTS", 30)
    model = ClosedFormGp.fit(POINTS, LABELS, SCHEMA)
    assert "inducing" in model.details()["solver"]
    values = SCHEMA.most_probable(model.believe(TEST).probabilities().numpy())
    assert (values == PROBLEM.test_concepts).mean() > 0.9


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_identical_points_with_conflicting_labels_stay_finite(dtype):
    points = POINTS[:40].to(dtype, copy=True)
    points[:20] = points[0]
    belief = ClosedFormGp.fit(points, PROBLEM.truth[:40], SCHEMA).believe(points)
    assert belief.scores.isfinite().all()
    assert 0.1 < belief.probabilities()[0, 0] < 0.9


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
    ours = Belief(mean, variance, Mixing(CHANNELS, matrices, offsets)).probabilities()
    torch.testing.assert_close(ours, torch.cat(expected, dim=1), atol=0.015, rtol=0)


def test_the_papers_training_reaches_the_closed_form_posterior():
    torch.manual_seed(0)
    observed = [each[:, :2] for each in CHANNELS.observe(PROBLEM.truth[:20], torch.device("cpu"))]
    model = ConceptSvgp(POINTS[:20], 2)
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
