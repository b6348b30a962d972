"""`cem` and `cbm-joint` against PyTorch Concepts, on WBCAtt's embeddings with all labels.

CBM_REAL_DATA names a data folder with the table dataset `embeddings/wbcatt`. Times are printed
(`pytest -s`), and never asserted.
"""

import copy
import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch_concepts import Annotations
from torch_concepts.nn import ConceptBottleneckModel, ConceptEmbeddingModel

from benchmark import metrics
from benchmark._plugins.registry import METHODS
from benchmark._protocol import fit_seeded
from benchmark.datasets import SPLITS, load_table
from benchmark.methods import Inputs, TrainingData
from benchmark.methods._concepts.layout import ConceptLayout
from benchmark.methods._training.scaling import Standardiser
from benchmark.methods._training.tensors import tensor

DATA = os.environ.get("CBM_REAL_DATA")
PEERS = {
    "cem": (ConceptEmbeddingModel, {"train_inference_kwargs": {"p_int": 0.25}}),
    "cbm-joint": (ConceptBottleneckModel, {}),
}
RATES = (0.003, 0.01)
BATCH_SIZE, MOST_EPOCHS, PATIENCE = 256, 60, 5
CONCEPT_WEIGHT = 5.0
MARGIN = 0.01


@dataclass(frozen=True)
class Split:
    embeddings: np.ndarray
    concepts: np.ndarray
    labels: np.ndarray

    @property
    def inputs(self):
        return Inputs(count=len(self.labels), embeddings=self.embeddings)


@dataclass(frozen=True)
class Scores:
    loss: float
    """The task's log loss plus the mean concept's."""
    concept_auc: float
    task_f1: float


def score(concepts, task, split, schema):
    truth = schema.activations(split.concepts)
    is_binary = np.array([concept.is_binary for concept in schema.concepts])[schema.owners]
    of_truth = np.where(truth == 1, concepts, np.where(is_binary, 1 - concepts, 1))
    concept_loss = -np.log(of_truth.clip(1e-7)).sum(axis=1).mean() / len(schema)
    task_loss = -np.log(task[np.arange(len(task)), split.labels].clip(1e-7)).mean()
    return Scores(
        float(task_loss + concept_loss),
        metrics.concept_roc_auc(truth, concepts),
        metrics.task_f1(split.labels, task.argmax(axis=1)),
    )


class Peer:
    """Their model under a bare AdamW loop, which spares it Lightning's overhead.

    Unlike ours, it chooses its learning rate and its epoch with the validation concept labels.
    """

    def __init__(self, name, dataset, train):
        self.schema, self.layout = dataset.schema, ConceptLayout(dataset.schema)
        self.scaler = Standardiser.fit(train.embeddings)
        self.names = [f"c{index}" for index in range(len(self.schema))]
        widths = [concept.width for concept in self.schema.concepts]
        annotations = Annotations(
            labels=[*self.names, "task"], cardinalities=[*widths, len(dataset.classes)]
        )
        model_type, options = PEERS[name]
        torch.manual_seed(0)
        self.model = model_type(train.embeddings.shape[1], annotations, "task", **options)

    def logits(self, query, points):
        logits = self.model(query=query, input=points).logits
        return logits[self.names].tensor, logits["task"].tensor

    @torch.no_grad()
    def score(self, split):
        self.model.eval()
        concepts, task = self.logits([*self.names, "task"], tensor(self.scaler(split.embeddings)))
        probabilities = self.layout.probabilities(concepts).numpy(), task.softmax(dim=1).numpy()
        return score(*probabilities, split, self.schema)

    def fit(self, train, val, rate):
        """Keeps the best epoch. Returns each epoch's (training seconds so far, validation loss)."""
        points, labels = tensor(self.scaler(train.embeddings)), tensor(train.labels)
        targets = tensor(self.schema.activations(train.concepts))
        truth = tensor(np.column_stack([train.concepts, train.labels]))
        optimiser = torch.optim.AdamW(self.model.parameters(), lr=rate, fused=True)
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.2, patience=1)
        history, seconds, best = [], 0.0, 0
        for epoch in range(MOST_EPOCHS):
            started = time.process_time()
            self.model.train()
            for rows in torch.randperm(len(points)).split(BATCH_SIZE):
                concepts, task = self.logits(
                    self.model.fully_observed_query(truth[rows]), points[rows]
                )
                concept_loss = self.layout.log_losses(concepts, targets[rows]).mean()
                optimiser.zero_grad()
                (cross_entropy(task, labels[rows]) + CONCEPT_WEIGHT * concept_loss).backward()
                optimiser.step()
            seconds += time.process_time() - started
            history.append((seconds, self.score(val).loss))
            schedule.step(history[-1][1])
            if history[-1][1] <= history[best][1]:
                best, state = epoch, copy.deepcopy(self.model.state_dict())
            elif epoch - best >= PATIENCE:
                break
        self.model.load_state_dict(state)
        return history


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    if not DATA:
        pytest.skip("CBM_REAL_DATA is not set")
    torch.set_num_threads(1)
    torch.optim.SGD([torch.zeros(1)])  # The first optimiser of a process imports for seconds.
    return load_table(Path(DATA) / "embeddings/wbcatt", tmp_path_factory.mktemp("cache"))


@pytest.mark.parametrize("name", PEERS)
def test_no_worse_than_pytorch_concepts(name, dataset):
    train, val, test = (
        Split(np.float32(dataset.embeddings[rows]), dataset.concepts[rows], dataset.labels[rows])
        for rows in map(dataset.rows, SPLITS)
    )
    data = TrainingData(
        schema=dataset.schema,
        classes=dataset.classes,
        train=train.inputs,
        labels=train.labels,
        annotations=train.concepts,
        val=val.inputs,
        val_labels=val.labels,
        seed=0,
    )
    started = time.process_time()
    method = fit_seeded(METHODS.resolve(name).load()(), data)
    our_seconds = time.process_time() - started

    def our_scores(split):
        predicted = method.predict(split.inputs)
        probabilities = predicted.concept_probabilities, predicted.task_probabilities
        return score(*probabilities, split, dataset.schema)

    our_loss = our_scores(val).loss
    print(f"\n{name}: {our_seconds:.2f} s to a validation loss of {our_loss:.4f}")
    peers = []
    for rate in RATES:
        peers.append(Peer(name, dataset, train))
        history = peers[-1].fit(train, val, rate)
        seconds, loss = min(history, key=lambda epoch: (max(epoch[1], our_loss), epoch[0]))
        print(
            f"  theirs at rate {rate}: {seconds:.2f} s to {loss:.4f}, {seconds / our_seconds:.1f}x;"
            f" stopped after {history[-1][0]:.2f} s"
        )
    ours, theirs = our_scores(test), min(peers, key=lambda peer: peer.score(val).loss).score(test)
    print(f"  test split: ours {ours}, theirs {theirs}")
    assert ours.concept_auc > theirs.concept_auc - MARGIN
    assert ours.task_f1 > theirs.task_f1 - MARGIN
