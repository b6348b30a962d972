"""Hugging Face's datasets and torch's, as a `ConceptDataset`."""

import datasets as hf
import numpy as np
import pytest
import torch
from painting import painted
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

import benchmark
from benchmark.datasets import ConceptDataset, InputError

NUMBERS = np.arange(60)


def hub_dataset():
    columns = {
        "image": [Image.new("L", (8, 6), n) for n in NUMBERS.tolist()],
        "label": NUMBERS % 2,
        "patient": NUMBERS // 3,
        "bright": [None if n == 5 else bool(n > 30) for n in NUMBERS],
        "size": np.where(NUMBERS == 7, -1, NUMBERS % 3),
    }
    dataset = hf.Dataset.from_dict(columns).cast_column("label", hf.ClassLabel(names=["no", "ill"]))
    return dataset.cast_column("size", hf.ClassLabel(names=["small", "medium", "large"]))


def test_a_hub_dataset_keeps_its_names_unknowns_and_groups():
    dataset = ConceptDataset.from_huggingface(hub_dataset().with_format("torch"), group="patient")
    assert painted(dataset).tolist() == NUMBERS.tolist()
    assert (dataset.classes, dataset.labels[:2].tolist()) == (("no", "ill"), [0, 1])
    assert dataset.schema.activation_names == ("bright", "size=small", "size=medium", "size=large")
    assert dataset.concepts[[5, 7, 59]].tolist() == [[-1, 2], [0, -1], [1, 2]]
    assert len(set(zip(dataset.groups, dataset.split, strict=True))) == 20


def test_a_hub_datasets_own_splits_stay():
    whole = hub_dataset()
    parts = hf.DatasetDict(test=whole.select(range(20)), train=whole.select(range(20, 60)))
    dataset = ConceptDataset.from_huggingface(parts, concepts=["bright"])
    assert ((dataset.split == "test") == (painted(dataset) < 20)).all()
    assert len(dataset.rows("val")) > 0


@pytest.mark.parametrize("concepts_first", [False, True])
def test_a_torch_dataset_in_either_order(concepts_first):
    pixels = torch.tensor(NUMBERS / 255)[:, None, None, None].expand(60, 3, 6, 8)
    labels, concepts = (
        torch.tensor(NUMBERS % 2),
        torch.tensor(np.c_[NUMBERS > 30, NUMBERS < 9]).float(),
    )
    rest = (concepts, labels) if concepts_first else (labels, concepts)
    dataset = ConceptDataset.from_torch(
        TensorDataset(pixels, *rest), concepts=["late", "early"], classes=["even", "odd"]
    )
    assert painted(dataset).tolist() == NUMBERS.tolist()
    assert dataset.images.open(0).size == (8, 6)
    assert (dataset.classes[dataset.labels[1]], dataset.concepts[0].tolist()) == ("odd", [0, 1])


def test_embeddings_in_python_are_run_and_fitted():
    random = np.random.RandomState(0)
    concepts = random.rand(150, 2) < 0.5
    points = (concepts @ random.randn(2, 12) + 0.1 * random.randn(150, 12)).astype(np.float32)
    dataset = ConceptDataset.from_torch(
        list(zip(points, concepts.all(axis=1), concepts, strict=True))
    )
    options = {"seeds": 1, "rounds": 0, "jobs": 0, "figures": False}
    assert benchmark.run(datasets=dataset, methods="lp-budget", **options).f1_concept[0] > 0.95
    predicted = benchmark.fit(dataset, method="lp-budget").predict(points)
    assert ((predicted.label == "True") == concepts.all(axis=1)).all()


class Augmented:
    def __len__(self):
        return 9

    def __getitem__(self, row):
        return torch.rand(3, 4, 4), row % 2, [row % 2, 1]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: benchmark.run(datasets=hub_dataset()), "a name, a path, a DatasetSpec or a Conc"),
        (lambda: benchmark.run(datasets=Augmented()), "not a Augmented; see .*from_torch"),
        (lambda: benchmark.fit(hub_dataset()), "not a Dataset; see .*from_huggingface"),
        (lambda: ConceptDataset.from_huggingface([1]), "a Dataset or a DatasetDict, not a list"),
        (lambda: ConceptDataset.from_huggingface(hub_dataset(), label="y"), "has no column 'y'"),
        (lambda: ConceptDataset.from_torch([(1, 2)]), r"items of \(image, label, concepts\)"),
        (lambda: ConceptDataset.from_torch(Augmented()), "leave out its augmentation"),
        (
            lambda: ConceptDataset.from_torch([(-torch.ones(3, 4, 4), 0, [1])]),
            "leave out Normalize",
        ),
    ],
)
def test_a_wrong_type_is_told_the_right_ones(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_pictures_go_through_a_data_loader():
    images = ConceptDataset.from_huggingface(hub_dataset()).images
    pixels, numbers = next(iter(DataLoader(images.as_dataset(4, NUMBERS), 5, shuffle=True)))
    assert pixels.shape == (5, 3, 4, 4)
    assert (pixels[:, 0, 0, 0] * 255).round().tolist() == numbers.tolist()
    assert next(iter(DataLoader(images, 2, collate_fn=list)))[1].size == (8, 6)
