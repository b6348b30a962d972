"""What the intervention, sparsity and leakage metrics need from training time."""

import numpy as np

from benchmark._common import Array
from benchmark._results import Arrays
from benchmark.methods import Inputs, Method, Standardiser, TrainingData, heads_by_sparsity

_MOST_ROWS = 5_000
_TAIL = 0.05


def intervention_scores(scores: Array, prevalence: Array) -> tuple[Array, Array]:
    """The scores that stand for a true 0 and a true 1, from training scores and no labels.

    Koh et al. (2020) use the 5th and 95th percentiles. For a rare concept the 95th is still an
    absence, so each goes further out, to the middle of the share that the method believes in.
    """
    ordered = np.sort(scores, axis=0)
    shares = np.minimum(_TAIL, (1 - prevalence) / 2), 1 - np.minimum(_TAIL, prevalence / 2)
    low, high = ((share * (len(scores) - 1)).round().astype(int) for share in shares)
    columns = np.arange(scores.shape[1])
    return ordered[low, columns], ordered[high, columns]


def head_extras(method: Method, data: TrainingData, test: Inputs, test_scores: Array) -> Arrays:
    random = np.random.RandomState(data.seed)
    rows = np.sort(random.permutation(len(data.train))[:_MOST_ROWS])
    train = method.predict(data.train.select(rows)).as_arrays()
    sparse = heads_by_sparsity(train.concept_scores, data.labels[rows], data)
    extras = {
        "sparse_head_predictions": np.stack(
            [h.probabilities(test_scores).argmax(1) for h in sparse]
        )
    }
    if method.head is not None and train.concept_probabilities is not None:
        prevalence = train.concept_probabilities.mean(axis=0)
        extras["head_weight"], extras["head_bias"] = method.head.weight, method.head.bias
        extras["head_absent"], extras["head_present"] = intervention_scores(
            train.concept_scores, prevalence
        )
    if dimensions := test.embeddings.shape[1]:
        directions = random.randn(dimensions, data.schema.width).astype(np.float32)
        extras["random_scores"] = (
            Standardiser.fit(data.train.embeddings[rows])(test.embeddings) @ directions
        )
    return extras
