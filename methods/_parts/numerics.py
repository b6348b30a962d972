"""Small torch helpers that several methods share."""

import copy
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._parts.lbfgs import lbfgs


def tensor(values: Array, device: str | torch.device = "cpu") -> Tensor:
    """Floats as float32 and integers as int64, always as a copy."""
    kind = torch.float32 if values.dtype.kind == "f" else torch.int64
    return torch.tensor(np.ascontiguousarray(values), dtype=kind, device=device)


def array(values: Tensor) -> Array:
    return values.detach().float().cpu().contiguous().numpy()


def minimise(
    loss: Callable[[], Tensor], parameters: Sequence[Tensor], steps: int, tolerance: float = 1e-6
) -> None:
    """`lbfgs` in place, with the gradient by autograd."""

    @torch.no_grad()
    def move_to(position: Tensor) -> None:
        parts = position.split([parameter.numel() for parameter in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.copy_(part.view(parameter.shape))

    @torch.enable_grad()
    def objective(position: Tensor) -> tuple[float, Tensor]:
        move_to(position)
        value = loss()
        gradients = torch.autograd.grad(value, parameters, materialize_grads=True)
        return value.item(), torch.cat([gradient.flatten() for gradient in gradients])

    start = torch.cat([parameter.detach().flatten() for parameter in parameters])
    move_to(lbfgs(objective, start, steps, tolerance))


def concept_losses(logits: Tensor, targets: Tensor, schema: Schema) -> Tensor:
    """(..., activations) log losses against 0/1 `targets`; a concept's loss is its columns' sum.

    Binary concepts have a sigmoid, and categorical ones a softmax over their columns.
    """
    groups = [s for c, s in zip(schema.concepts, schema.slices, strict=True) if not c.is_binary]
    if sum(group.stop - group.start for group in groups) == schema.width:
        return -targets * torch.cat([logits[..., g].log_softmax(dim=-1) for g in groups], dim=-1)
    losses = torch.nn.functional.binary_cross_entropy_with_logits(
        logits, targets.expand_as(logits), reduction="none"
    )
    for group in groups:
        losses[..., group] = -targets[..., group] * logits[..., group].log_softmax(dim=-1)
    return losses


def concept_probabilities(logits: Array, schema: Schema) -> Array:
    values = tensor(logits)
    probabilities = values.sigmoid()
    for concept, columns in zip(schema.concepts, schema.slices, strict=True):
        if not concept.is_binary:
            probabilities[:, columns] = values[:, columns].softmax(dim=1)
    return array(probabilities)


def smoothed_prevalence(annotations: Array, schema: Schema) -> Array:
    """(activations,) shares of the annotations, with half a count added to every value."""
    truth = schema.activations(annotations)
    values = np.array([len(concept.values) for concept in schema.concepts])[schema.owners]
    return np.asarray((np.nansum(truth, axis=0) + 0.5) / ((truth >= 0).sum(axis=0) + values / 2))


def prior_logits(annotations: Array, schema: Schema) -> Array:
    """The logits whose `concept_probabilities` are the smoothed prevalences."""
    prevalence = smoothed_prevalence(annotations, schema)
    binary = np.array([concept.is_binary for concept in schema.concepts])[schema.owners]
    return np.asarray(np.log(prevalence) - binary * np.log1p(-prevalence), dtype=np.float32)


def targets_and_mask(annotations: Array, schema: Schema, device: str) -> tuple[Tensor, Tensor]:
    """(images, activations) 0/1 targets, and 1 wherever they are known."""
    truth = tensor(schema.activations(annotations), device)
    return truth.nan_to_num(), (~truth.isnan()).float()


class EarlyStopping:
    """Keeps the module's state from its lowest held-out loss."""

    def __init__(self, module: torch.nn.Module, patience: int) -> None:
        self._module, self._patience = module, patience
        self._state = copy.deepcopy(module.state_dict())
        self._lowest, self.checks, self.best_check = math.inf, 0, 0

    def should_stop(self, loss: float) -> bool:
        self.checks += 1
        if loss < self._lowest:
            self._lowest, self.best_check = loss, self.checks
            self._state = copy.deepcopy(self._module.state_dict())
        return self.checks - self.best_check >= self._patience

    def restore(self) -> None:
        self._module.load_state_dict(self._state)
        self._module.eval()


def hold_out(count: int, share: float, seed: int) -> tuple[Array, Array]:
    """Positions to train on and to stop by. A single row has to serve as both."""
    order = np.random.default_rng(seed).permutation(count)
    held = max(1, round(share * count))
    return order[held if count > 1 else 0 :], order[:held]


def gp_device(device: str) -> str:
    """The GP factorises in float64, which MPS does not have. Records name the device used."""
    return "cpu" if device == "mps" else device
