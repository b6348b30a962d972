"""What the intervention, sparsity and leakage metrics need while the fitted method is at hand."""

from dataclasses import dataclass

import numpy as np

from benchmark._common import Array
from benchmark._protocol.interventions import Examination, InterventionPlan, Interventions, examine
from benchmark.methods import Standardiser, TrainingData, linear_head
from benchmark.metrics import LinearHead

_MOST_ROWS = 5_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Diagnostics:
    interventions: Interventions | None = None
    why_no_interventions: str = ""
    head: LinearHead | None = None
    sparse_head_predictions: Array | None = None
    """(6, images): the classes given by heads refitted to 5, 10, ..., 30 concepts per class."""
    random_scores: Array | None = None
    """Random projections of the embeddings, as many as there are activations."""


def diagnose(exam: Examination, data: TrainingData, plan: InterventionPlan) -> Diagnostics:
    from benchmark.methods import heads_by_sparsity

    random = np.random.RandomState(data.seed)
    rows, sample = data.train._sample(_MOST_ROWS, random)
    exam.method.learn_corrections(data)
    try:
        interventions = examine(exam, plan)
        reason = ""
    except NotImplementedError as error:
        interventions = None
        reason = str(error) or "the method cannot be corrected"

    head = sparse_predictions = random_scores = None
    if linear := linear_head(exam.method, exam.inputs, exam.prediction):
        own, true_scores = linear
        head = LinearHead(own.weight, own.bias, true_scores.absent, true_scores.present)
        train = sample._predicted_by(exam.method).as_arrays()
        sparse = heads_by_sparsity(train.concept_scores, data.labels[rows], data)
        scores = exam.prediction.concept_scores
        sparse_predictions = np.stack([each.probabilities(scores).argmax(1) for each in sparse])
    if dimensions := exam.inputs.embeddings.shape[1]:
        directions = random.randn(dimensions, data.schema.width).astype(np.float32)
        standardise = Standardiser.fit(sample.embeddings)
        random_scores = standardise(exam.inputs.embeddings) @ directions
    return Diagnostics(
        interventions=interventions,
        why_no_interventions=reason,
        head=head,
        sparse_head_predictions=sparse_predictions,
        random_scores=random_scores,
    )
