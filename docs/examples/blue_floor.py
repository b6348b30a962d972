"""A metric plugin for shapes-shortcut: the AUC of the one concept that the shortcut is tied to."""

from benchmark.metrics import Evaluation, Metric, concept_roc_auc

BLUE_FLOOR = 6  # Its column among the activations.


def blue_floor_auc(test: Evaluation) -> float:
    return concept_roc_auc(test.truth[:, BLUE_FLOOR], test.scores[:, BLUE_FLOOR])


BLUE_FLOOR_AUC = Metric(
    name="blue_floor_auc", title="Blue floor AUC", compute=blue_floor_auc, higher_is_better=True
)
