"""What the dense and the sparse head's softmax regressions share."""

from torch import Tensor

LARGE_FIT = 2**25
"""Images × weights, from which a head is fitted with less effort."""
MANY_CLASSES = 16
LEAST_PROBABILITY = 1e-30


def class_softmax(logits: Tensor) -> Tensor:
    """Of (classes, images) logits, without changing how they lie in memory.

    It is quickest where each image's logits lie together if there are `MANY_CLASSES`, and each
    class's if there are fewer.
    """
    return logits.softmax(dim=0) if logits.is_contiguous() else logits.T.softmax(dim=1).T


def class_logits(weights: Tensor, features: Tensor) -> Tensor:
    """(classes, images), from (classes, features) weights and (images, features)."""
    return (features @ weights.T).T if len(weights) >= MANY_CLASSES else weights @ features.T
