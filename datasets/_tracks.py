"""Any dataset made harder: with a planted shift, with concepts withheld, or with wrong classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmark._common import Array, InputError, suggestion
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._names import counted, fold, listing
from benchmark.datasets._schema import UNKNOWN, Schema
from benchmark.datasets._splits import shuffled

_NOISE_STREAM = 3
"""The oracle's mistakes have 1 and 2."""


def _position(name: str, names: Sequence[str], flag: str, dataset: ConceptDataset) -> int:
    folded = [fold(each) for each in names]
    if name not in names and fold(name) not in folded:
        raise InputError(f"{flag}: {dataset.name} has no {name!r}; {suggestion(name, names)}")
    return names.index(name) if name in names else folded.index(fold(name))


def _shifted_activation(dataset: ConceptDataset, name: str) -> int:
    """`name` is CONCEPT=VALUE, or a concept of two values, which stands for its second."""
    schema = dataset.schema
    for concept, columns in zip(schema.concepts, schema.slices, strict=True):
        if fold(concept.name) == fold(name):
            if len(concept.values) > 2:
                example = schema.activation_names[columns.start]
                raise InputError(f"--shift {name}: name one of its values, as in {example}")
            return int(columns.stop - 1)
    return _position(name, schema.activation_names, "--shift", dataset)


def _thinned(agreeing: Array, others: Array, strength: float) -> Array:
    """The most of these rows among which the share `strength` agrees."""
    total = len(agreeing) / strength
    if strength < 1:
        total = min(total, len(others) / (1 - strength))
    return np.append(agreeing[: round(strength * total)], others[: round((1 - strength) * total)])


def with_shift(dataset: ConceptDataset, name: str, strength: float) -> ConceptDataset:
    """Outside the test split, the concept goes with the class in the share `strength`.

    The half of the classes in which it is commonest get it, and the others lack it, which keeps
    the most images. Having it or not becomes the subgroup.
    """
    schema = dataset.schema
    activation = _shifted_activation(dataset, name)
    title = schema.activation_names[activation]
    present = schema.activations(dataset.concepts)[:, activation]
    is_known = (dataset.split == "train") & ~np.isnan(present)
    classes = np.unique(dataset.labels[dataset.split == "train"])
    rates = {}
    for label in classes.tolist():
        own = present[is_known & (dataset.labels == label)]
        if len(np.unique(own)) < 2:
            raise InputError(
                f"--shift {name}: does not vary among {dataset.name}'s training images of the "
                f"class {dataset.classes[label]!r}; name a concept that varies within every class"
            )
        rates[label] = own.mean()
    having = sorted(rates, key=rates.__getitem__)[len(rates) // 2 :]

    order = shuffled(dataset.ids, "shift")
    kept = [dataset.rows("test")]
    for split in ("train", "val"):
        for label in rates:
            rows = order[(dataset.split[order] == split) & (dataset.labels[order] == label)]
            usual = label in having
            kept.append(
                _thinned(rows[present[rows] == usual], rows[present[rows] == (not usual)], strength)
            )
    names = listing([repr(dataset.classes[label]) for label in having])
    note = f"in training and validation, {title} goes with the class {names} in {strength:.0%}"
    shifted = replace(
        dataset,
        subgroups=np.select([present == 1, present == 0], [title, f"not {title}"], ""),
        shifted=title,
        notes=(*dataset.notes, note),
    )
    return shifted.select(np.sort(np.concatenate(kept)), f"{title} shifted {strength:g}")


def withholding(dataset: ConceptDataset, which: int | Sequence[str], seed: int) -> ConceptDataset:
    """Without the concepts of these names, or so many that `seed` picks."""
    names = [concept.name for concept in dataset.schema.concepts]
    if isinstance(which, int):
        hidden = set(shuffled(names, f"withhold {seed}")[:which].tolist())
        variant = f"{counted(which, 'concept')} withheld" + f" by seed {seed}" * bool(seed)
    else:
        hidden = {_position(name, names, "--withhold", dataset) for name in which}
        variant = f"without {' and '.join(names[n] for n in sorted(hidden))}"
    if not (kept := [n for n in range(len(names)) if n not in hidden]):
        raise InputError(
            f"--withhold: {dataset.name} has {counted(len(names), 'concept')}; leave one"
        )
    schema = Schema(tuple(dataset.schema.concepts[n] for n in kept))
    if dataset.shifted and dataset.shifted not in schema.activation_names:
        raise InputError(f"--withhold hides {dataset.shifted}, which --shift scores; choose others")
    tables = {n: getattr(dataset, n) for n in ("concepts", "second_annotation", "filled_in")}
    note = f"withheld from every method: {listing([names[n] for n in sorted(hidden)], len(names))}"
    return replace(
        dataset,
        schema=schema,
        variant=", ".join(filter(None, [dataset.variant, variant])),
        notes=(*dataset.notes, note),
        **{name: table[:, kept] for name, table in tables.items() if table is not None},
    )


def with_positive(dataset: ConceptDataset, name: str) -> ConceptDataset:
    position = _position(name, dataset.classes, "the positive class", dataset)
    return replace(dataset, positive=dataset.classes[position])


def with_label_noise(dataset: ConceptDataset, share: float, seed: int) -> ConceptDataset:
    """With `share` of the training and of the validation labels changed to another class."""
    # Not the seed's own stream, whose first images are the ones that the oracle annotates.
    random = np.random.RandomState([seed, _NOISE_STREAM])
    labels = dataset.labels.copy()
    classes = len(dataset.classes)
    for rows in map(dataset.rows, ("train", "val")):
        wrong = random.permutation(rows)[: round(share * len(rows))]
        labels[wrong] = (labels[wrong] + random.randint(1, classes, len(wrong))) % classes
    return replace(dataset, labels=labels)


def exceptions(dataset: ConceptDataset, rows: Array) -> Array:
    """(rows, concepts): whether the value is rarer in the class's training images than another."""
    train = dataset.rows("train")
    classes = len(dataset.classes)
    found = np.zeros((len(rows), len(dataset.schema)), dtype=bool)
    for column, size in enumerate(dataset.schema.sizes.tolist()):
        known = train[dataset.concepts[train, column] != UNKNOWN]
        cells = dataset.labels[known].astype(np.int64) * size + dataset.concepts[known, column]
        counts = np.bincount(cells, minlength=classes * size).reshape(classes, size)
        is_rarer = counts < counts.max(axis=1, keepdims=True)
        values = dataset.concepts[rows, column]
        found[:, column] = is_rarer[dataset.labels[rows], values] & (values != UNKNOWN)
    return found
