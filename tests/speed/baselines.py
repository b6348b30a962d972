"""The plain ways of doing each stage."""

from collections import Counter
from functools import cache

import numpy as np
import pytest
import torch
from generated import DIMENSIONS, noisy_scores, seconds
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import f1_score, roc_auc_score

from benchmark.datasets import InputError
from benchmark.methods._heads.dense import sampled_loss
from benchmark.methods._training.stopping import EarlyStopping
from benchmark.metrics import _dci, _forest

PAPER_STEPS = 8_000


@cache
def svgp_step(values, annotated, steps=12):
    try:
        from benchmark.methods._gp.variational import ConceptSvgp
    except InputError as error:
        pytest.skip(str(error))
    points = torch.nn.functional.normalize(torch.randn(annotated, DIMENSIONS), dim=1)
    model, targets = ConceptSvgp(points, values), torch.randn(annotated, values)

    def train():
        model.train_on(points, targets, torch.ones_like(targets), steps)

    return min(seconds(train)[0] for _ in range(2)) / steps


def svgp_round(schema, annotated=340):
    sizes = Counter(len(concept.values) for concept in schema.concepts)
    return sum(n * PAPER_STEPS * svgp_step(values, annotated) for values, n in sizes.items())


def draws(scores, count=30):
    noises = (torch.randn(scores.latent_std.shape) for _ in range(count))
    return torch.stack([scores.mean + scores.deviation(noise) for noise in noises])


def adam_head(train, labels, val, val_labels, classes):
    """Appendix F: Adam at 0.001 in batches of 512, until validation stalls for three epochs."""
    layer = torch.nn.Linear(train.shape[2], classes)
    optimiser, stopping = torch.optim.Adam(layer.parameters(), 1e-3), EarlyStopping(layer, 3)
    for _ in range(2_000):
        for batch in torch.randperm(len(labels)).split(512):
            optimiser.zero_grad()
            sampled_loss(layer(train[:, batch]).mT, labels[batch]).backward()
            optimiser.step()
        if stopping.should_stop(sampled_loss(layer(val).mT, val_labels).item()):
            break
    stopping.restore()
    return layer


@cache
def forest_dci(name, rows):
    """Its seconds and its disentanglement."""
    truth, scores = noisy_scores(name, rows)
    fitted = _dci.fitted_rows(rows, 0)

    def shares(column):
        forest = RandomForestRegressor(
            _forest.TREES,
            max_depth=_dci.DEPTH,
            min_samples_leaf=_forest.MIN_LEAF,
            random_state=0,
            n_jobs=-1,
        ).fit(scores[fitted], column[fitted])
        used = np.concatenate([tree.tree_.feature for tree in forest.estimators_])
        return np.bincount(used[used >= 0], minlength=scores.shape[1]) / (used >= 0).sum()

    return seconds(
        lambda: _dci._concentration(np.transpose([shares(c) for c in truth.T if c[fitted].any()]))
    )


def metric_loop(truth, decisions, probabilities):
    """F1, AUC, ECCE-R, ECCE-MAD, ECE1 and ECE2, a column at a time."""
    results = []
    for y, d, p in zip(truth.T, decisions.T, probabilities.T, strict=True):
        if y.min() == y.max():
            continue
        order = np.argsort(p)
        path = np.append(0, np.cumsum(y[order] - p[order]) / len(y))
        bins = np.digitize(p, np.linspace(0, 1, 21)[1:-1], right=True)
        shares, gaps = np.transpose(
            [
                ((bins == b).mean(), y[bins == b].mean() - p[bins == b].mean())
                for b in np.unique(bins)
            ]
        )
        ranking = f1_score(y, d, average="macro"), roc_auc_score(y, p)
        results.append(
            [*ranking, np.ptp(path), np.abs(path).max(), shares @ np.abs(gaps), shares @ gaps**2]
        )
    return np.mean(results, axis=0)
