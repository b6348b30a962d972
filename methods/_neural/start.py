"""The sequential CBM from which the networks start: the cross-validated probes and a head."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from benchmark.datasets import UNKNOWN
from benchmark.methods._contract import Head
from benchmark.methods._neural.examples import Examples
from benchmark.methods._neural.network import Network
from benchmark.methods._solvers.probe import Probes
from benchmark.methods._training.lbfgs import minimise
from benchmark.methods._training.tensors import array, tensor

_HEAD_STEPS = 30
_C_FROM_RANDOM = 30.0


@dataclass(frozen=True, eq=False)
class Linear:
    """A linear map in `nn.Linear`'s layout, without gradients."""

    weight: Tensor
    bias: Tensor

    @classmethod
    def of_head(cls, head: Head) -> Self:
        return cls(tensor(head.weight.T), tensor(head.bias))

    def __call__(self, values: Tensor) -> Tensor:
        return torch.addmm(self.bias, values, self.weight.T)

    @torch.no_grad()
    def copy_to(self, layer: nn.Linear) -> None:
        layer.weight.copy_(self.weight)
        layer.bias.copy_(self.bias)


def fit_probes(examples: Examples) -> tuple[Linear, float]:
    """The concept logits of `lp-budget`, and the ridge r for which they are optimal.

    They minimise (mean log loss over the annotations) + r · ‖weight‖². Cross-validation within the
    annotations chooses r, so no label has to be held back for early stopping.
    """
    data = examples.data
    annotations = data.annotations[data.annotated_rows]
    points = array(examples.points[examples.annotated_rows])
    probes = Probes(points, annotations, data.schema, data.device)
    c = probes.cross_validate(data.seed)
    weight, bias = probes.fit(c)
    return Linear(tensor(weight.T, data.device), tensor(bias, data.device)), ridge_of(examples, c)


def ridge_of(examples: Examples, c: float = _C_FROM_RANDOM) -> float:
    """scikit-learn's C as a ridge on the mean loss. A random start has one C for all datasets."""
    return 1 / (2 * c * int((examples.data.annotations != UNKNOWN).sum()))


def fit_start_head(probabilities: Tensor, examples: Examples) -> Linear:
    """A softmax regression with a standard normal prior on its weights.

    The probabilities are not standardised: a concept that hardly varies would get a huge weight,
    and a correction to 0 or 1 would then overrule all the others.
    """
    classes = len(examples.data.classes)
    labels = examples.labels
    centre = probabilities.mean(dim=0)
    centred = probabilities - centre
    prior = (torch.bincount(labels, minlength=classes) + 0.5).log()
    weight = centred.new_zeros(classes, len(centre), requires_grad=True)
    shift = centred.new_zeros(classes, requires_grad=True)

    def loss() -> Tensor:
        logits = torch.addmm(prior + shift, centred, weight.T)
        penalty = (weight.square().sum() + shift.square().sum() / 100) / (2 * len(labels))
        return cross_entropy(logits, labels) + penalty

    minimise(loss, [weight, shift], steps=_HEAD_STEPS, tolerance=1e-4)
    return Linear(weight.detach(), (prior + shift - weight @ centre).detach())


def start_linear_cbm(
    network: Network, concepts: nn.Linear, head: nn.Linear, examples: Examples
) -> float:
    """Set both layers as the network's `start` says, and give the concept layer's ridge."""
    if network.config.start == "random":
        return ridge_of(examples)
    probes, ridge = fit_probes(examples)
    probes.copy_to(concepts)
    fit_start_head(network.layout.probabilities(probes(examples.points)), examples).copy_to(head)
    return ridge
