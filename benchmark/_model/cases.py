"""The cases that a saved model learns from, and a fit to some or all of them."""

from dataclasses import dataclass, replace

import numpy as np

from benchmark._common import Array
from benchmark._inputs import split_inputs
from benchmark._model.project import SEED, Project
from benchmark._model.recipe import running
from benchmark._protocol import fit_seeded
from benchmark.datasets import UNKNOWN, ConceptDataset, deal_groups, groups_with_copies
from benchmark.methods import Inputs, Method, Supervision, TrainingData

_VALIDATION_SHARE = 1 / 8
_FEWEST_TO_VALIDATE = 20
_LABELS_TO_SPARE = 2_000
"""With so many annotated images, tuning gains more from an eighth of them than training does."""


@dataclass(frozen=True, eq=False)
class Fit:
    dataset: ConceptDataset
    """With the split that was used."""
    data: TrainingData
    held_out: Inputs
    method: Method


class Cases:
    """Every image, except those of a test split that is the user's own."""

    def __init__(self, project: Project, dataset: ConceptDataset) -> None:
        self._project = project
        self.dataset = dataset
        self.is_case = (dataset.split != "test") | ("test" in dataset.drawn)
        self.groups = np.array(groups_with_copies(dataset, project.models.cache))
        self.is_annotated = (dataset.concepts != UNKNOWN).any(axis=1)

    def _validation(self, rows: Array) -> Array:
        """Images without concept labels, or none if they are too few. Labels are dear."""
        recipe, groups, labels = self._project.recipe, self.groups, self.dataset.labels
        wanted = _VALIDATION_SHARE * len(rows)
        free = rows[~np.isin(groups[rows], groups[rows[self.is_annotated[rows]]])]
        insists = recipe.method_class.needs_validation and not recipe.entry.is_built_in
        may_ask = insists and recipe.method_class.supervision == Supervision.FULL
        can_spare = self.is_annotated[rows].sum() >= _LABELS_TO_SPARE
        if may_ask or (len(free) < wanted and (insists or can_spare)):
            free = rows
        # At most half of them, so that no class loses all its images.
        share = min(wanted / max(len(free), 1), 0.5)
        chosen: Array = free[
            deal_groups(groups[free].tolist(), labels[free], (1 - share, share)) == 1
        ]
        return chosen if insists or len(chosen) >= _FEWEST_TO_VALIDATE else chosen[:0]

    def fit(self, is_held_out: Array | None = None) -> Fit | None:
        """None if the method would lack concept labels."""
        project, recipe = self._project, self._project.recipe
        is_used = self.is_case if is_held_out is None else self.is_case & ~is_held_out
        split = np.where(is_used, "train", "test")
        split[self._validation(np.flatnonzero(is_used))] = "val"
        dataset = replace(self.dataset, split=split)
        supervision = recipe.method_class.supervision
        if supervision != Supervision.NONE and not self.is_annotated[split == "train"].any():
            return None
        data, test = split_inputs(dataset, recipe.needs, project.models, SEED)
        if supervision != Supervision.NONE:
            data = replace(data, annotations=dataset.concepts[split == "train"])
        if supervision == Supervision.FULL:
            data = replace(data, ask_about_validation=dataset.concepts[split == "val"].copy)
        with project.computing, running(recipe.name):
            method = fit_seeded(recipe.new_method(), data, correctable=False)
        held = np.flatnonzero(self.is_case[split == "test"])
        return Fit(dataset, data, test.select(held), method)
