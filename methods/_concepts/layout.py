"""Binary and categorical concepts side by side, and the step from logits to probabilities."""

import numpy as np
import torch
from torch import Tensor, nn

from benchmark._common import Array
from benchmark.datasets import Schema
from benchmark.methods._training.tensors import array, tensor

# Within ±40, sums of exponentials and their reciprocals stay inside float32's range.
_LARGEST_LOGIT = 40.0


class ConceptLayout(nn.Module):
    """A sigmoid for each binary concept, and a softmax over each categorical one's activations.

    It is for training loops: all concepts take one matrix product, for which logits are clamped.
    """

    _members: Tensor
    _binary: Tensor
    _earlier: Tensor
    _rivals: Tensor
    _means: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.concepts = len(schema)
        self.width = schema.width
        self._all_binary = schema.width == len(schema)
        members = np.eye(len(schema))[schema.owners]
        binary = np.array([concept.is_binary for concept in schema.concepts], dtype=float)
        constants = {
            "_members": members,
            "_binary": binary,
            "_means": members * (1 - binary) / members.sum(axis=0),
            "_earlier": np.triu(members @ members.T, k=1),
            "_rivals": members @ members.T - np.eye(schema.width),
        }
        for name, values in constants.items():
            self.register_buffer(name, tensor(values), persistent=False)

    def totals(self, values: Tensor) -> Tensor:
        """(..., activations) to each concept's sum."""
        return values if self._all_binary else values @ self._members

    def spread(self, values: Tensor) -> Tensor:
        """(..., concepts) to a copy for each of the concept's activations."""
        return values if self._all_binary else values @ self._members.T

    def centred(self, values: Tensor) -> Tensor:
        """With each categorical concept's mean taken from its activations."""
        return values if self._all_binary else values - self.spread(values @ self._means)

    def probabilities(self, logits: Tensor) -> Tensor:
        if self._all_binary:
            return logits.sigmoid()
        odds = logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp()
        return odds / self.spread(self._normalisers(odds))

    def log_odds(self, logits: Tensor) -> Tensor:
        """log p / (1 − p). Unlike a softmax's own logits, these rank images as p does."""
        if self._all_binary:
            return logits
        logits = logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        return logits - torch.log(logits.exp() @ self._rivals + self.spread(self._binary))

    def log_losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """(..., concepts) cross-entropies against (..., activations) targets, hard or soft."""
        logits = logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        return self._normalisers(logits.exp()).log() - self.totals(targets * logits)

    def sample(self, probabilities: Tensor, uniforms: Tensor) -> Tensor:
        """0/1 activations: the value in whose share of [0, 1) each concept's uniform falls."""
        remainder = self.spread(uniforms)
        if not self._all_binary:
            remainder = remainder - probabilities @ self._earlier
        return ((remainder >= 0) & (remainder < probabilities)).float()

    def _normalisers(self, odds: Tensor) -> Tensor:
        # A binary concept is a softmax over its logit and 0, whose exponential is the added 1.
        return self.totals(odds) + self._binary


def concept_probabilities(logits: Array, schema: Schema) -> Array:
    """As `ConceptLayout.probabilities`, for predictions: concept by concept, without a clamp."""
    values = tensor(logits)
    probabilities = values.sigmoid()
    for concept, columns in zip(schema.concepts, schema.slices, strict=True):
        if not concept.is_binary:
            probabilities[:, columns] = values[:, columns].softmax(dim=1)
    return array(probabilities)
