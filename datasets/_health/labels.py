"""What the classes, concepts, splits and names of a dataset show."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from benchmark._common import Array
from benchmark.datasets._copies import equal_rows
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._health.report import ConceptCounts, Count, Finding
from benchmark.datasets._names import counted, fold, listing
from benchmark.datasets._schema import UNKNOWN
from benchmark.datasets._splits import SPLITS

_FEW_TEST_IMAGES = 20
_FEW_OF_A_CLASS = 4
_FEWEST_TO_COMPARE = 20
_MANY_VALUES, _FEW_PER_VALUE = 10, 5
_RARE, _COMMON, _SLIP_SIMILARITY, _MOST_CLASSES_SPELT = 2, 10, 0.8, 100


def _crosstab(first: Array, second: Array, shape: tuple[int, int]) -> Array:
    cells = first.astype(np.int64) * shape[1] + second
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def _counts(names: Sequence[str], codes: Array, splits: Array) -> tuple[Count, ...]:
    table = _crosstab(codes, splits, (len(names), len(SPLITS))).tolist()
    return tuple(Count(name, *row) for name, row in zip(names, table, strict=True))


def _class_only_f1(table: Array) -> float | None:
    """`table` counts (class, value) pairs. F1 = 2 hits / (answered + true), per value seen."""
    true = table.sum(axis=0)
    answers = table.argmax(axis=1)
    if np.count_nonzero(true) < 2:
        return None
    hits = np.bincount(answers, table.max(axis=1), len(true))
    answered = np.bincount(answers, table.sum(axis=1), len(true))
    return float(np.mean(2 * hits[true > 0] / (answered + true)[true > 0]))


def count_labels(dataset: ConceptDataset) -> tuple[tuple[Count, ...], tuple[ConceptCounts, ...]]:
    splits = (dataset.split == "val") + 2 * (dataset.split == "test")
    train = np.flatnonzero(splits == 0)
    finest = dataset.labels if dataset.fine_classes is None else dataset.fine_classes
    labels = finest[train]
    concepts = []
    for index, concept in enumerate(dataset.schema.concepts):
        codes = dataset.concepts[:, index].astype(np.int64) - UNKNOWN
        unknown, *values = _counts(["unknown", *concept.values], codes, splits)
        by_class = _crosstab(labels, codes[train], (int(finest.max()) + 1, len(values) + 1))
        f1 = _class_only_f1(by_class[:, 1:])
        concepts.append(ConceptCounts(concept.name, tuple(values), unknown, f1))
    return _counts(dataset.classes, dataset.labels, splits), tuple(concepts)


def class_dependence(dataset: ConceptDataset, concepts: Sequence[ConceptCounts]) -> Iterator[str]:
    what = "the class"
    if dataset.fine_classes is not None:
        what = f"the finer class (one of {len(np.unique(dataset.fine_classes)):,})"
    if scores := [c.class_only_f1 for c in concepts if c.class_only_f1 is not None]:
        constant = sum(c.class_only_f1 is None and any(v.train for v in c.values) for c in concepts)
        yield (
            f"{what} alone gives the training concepts a macro F1 of {np.mean(scores):.2f}, "
            f"and settles {scores.count(1.0)} of {len(scores)}"
            + (f"; {constant} more never vary" if constant else "")
        )


def class_findings(classes: Sequence[Count], scored: bool) -> Iterator[Finding]:
    trained = [count.name for count in classes if count.train]
    if len(trained) < 2:
        text = f"every training image has the class {trained[0]!r}; two classes are needed"
        yield Finding("classes", text, refused=True)
    test_size = sum(count.test for count in classes)
    if untrained := [count for count in classes if not count.train and count.val + count.test]:
        hopeless = scored and 0 < test_size == sum(count.test for count in untrained)
        names = ", ".join(repr(count.name) for count in untrained)
        effect = "no test image can be classified" if hopeless else "they are never predicted"
        yield Finding("classes", f"no training image has the class {names}, so {effect}", hopeless)
    if not scored:
        return
    if not test_size:
        yield Finding("splits", "no image is in the test split, so only --validation gives figures")
        return
    if untested := [repr(count.name) for count in classes if count.train and not count.test]:
        yield Finding("classes", f"no test image has the class {listing(untested, 10)}")
    if rare := [f"{c.name!r} ({c.test})" for c in classes if 0 < c.test < _FEW_OF_A_CLASS]:
        tested = sum(count.test > 0 for count in classes)
        yield Finding(
            "classes",
            f"few test images have the class {listing(rare, 10)}. Task F1 weighs all classes "
            f"alike, so one such image can move it by up to {1 / tested:.2g}",
        )
    if test_size < _FEW_TEST_IMAGES:
        yield Finding("splits", f"only {counted(test_size, 'test image')}, so figures are rough")


def _is_scattered(concept: ConceptCounts) -> bool:
    sizes = [value.total for value in concept.values if value.total]
    return len(sizes) >= _MANY_VALUES and sum(sizes) <= _FEW_PER_VALUE * len(sizes)


def concept_findings(concepts: Sequence[ConceptCounts], scored: bool) -> Iterator[Finding]:
    unlabelled = [c.name for c in concepts if not any(value.train for value in c.values)]
    untested = [c.name for c in concepts if not any(value.test for value in c.values)]
    if scored and unlabelled:
        yield Finding("concepts", f"no training image has a label for {listing(unlabelled)}")
    if scored and untested and any(concept.unknown.test for concept in concepts):
        yield Finding("concepts", f"no test image has a label for {listing(untested)}")
    labelled = [c for c in concepts if c.name not in unlabelled]
    values = [(f"{c.name}={value.name}", value) for c in labelled for value in c.values]
    if unseen := [name for name, value in values if not value.train and value.test]:
        yield Finding("concepts", f"test images have {listing(unseen)}, but no training image")
    if scattered := [concept.name for concept in labelled if _is_scattered(concept)]:
        text = "has few images for each of many values, as an id or a measurement has"
        yield Finding("concepts", f"{listing(scattered)} {text}")
    if labelled and all(c.class_only_f1 is None for c in labelled):
        yield Finding("concepts", "no concept varies in training, so none can carry the task")


def label_in_disguise(
    dataset: ConceptDataset, concepts: Sequence[ConceptCounts]
) -> Iterator[Finding]:
    """Concepts whose values and the classes correspond one to one."""
    if dataset.fine_classes is not None:
        return
    classes = len(np.unique(dataset.labels[dataset.rows("train")]))
    twins = [
        concept.name
        for concept in concepts
        if concept.class_only_f1 == 1
        and sum(value.train > 0 for value in concept.values) == classes
        and sum(value.train for value in concept.values) >= _FEWEST_TO_COMPARE
    ]
    if twins:
        yield Finding("concepts", f"{listing(twins)} is the task label under another name")


def _lookalikes(names: Sequence[str], plurals: bool = False) -> list[str]:
    """Names that differ only in case, in spaces and dashes between words, or by a plural s."""
    keys = (re.sub(r"(?<=[^\W\d_])[\s_-]+(?=\w)", "", fold(name)) for name in names)
    sets = equal_rows(re.sub(r"(?<=\w{3})s$", "", key) if plurals else key for key in keys)
    return [" and ".join(repr(names[position]) for position in found) for found in sets]


def _slips(counts: Sequence[Count]) -> Iterator[str]:
    """Rare names that are within a slip of the keyboard of a common one."""
    common = [count.name for count in counts if count.total >= _COMMON]
    for rare in (count.name for count in counts if 0 < count.total <= _RARE):
        # "grade 2" is no slip for "grade 1".
        choices = [n for n in common if re.findall(r"\d", n) == re.findall(r"\d", rare)]
        swapped = [name for name in choices if sorted(name) == sorted(rare)]
        if meant := swapped or difflib.get_close_matches(rare, choices, 1, _SLIP_SIMILARITY):
            yield f"{rare!r} for {meant[0]!r}"


def typing_findings(
    classes: Sequence[Count], concepts: Sequence[ConceptCounts]
) -> Iterator[Finding]:
    columns: list[Sequence[Count]] = [concept.values for concept in concepts]
    # Among hundreds of classes, rare ones with similar names are usual.
    columns += [classes] if len(classes) <= _MOST_CLASSES_SPELT else []
    if slips := [slip for counts in columns for slip in _slips(counts)]:
        yield Finding("names", f"rare values that may be mistyped: {listing(slips)}")


def name_findings(dataset: ConceptDataset) -> Iterator[Finding]:
    schema = dataset.schema
    alike = [f"the classes {pair}" for pair in _lookalikes(dataset.classes, plurals=True)]
    alike += [f"the concepts {pair}" for pair in _lookalikes(schema.activation_names, plurals=True)]
    if alike:
        text = f"{listing(alike, separator='; ')} are kept apart, though their names are alike"
        yield Finding("names", text)
    names = schema.activation_names
    shared = equal_rows(map(fold, schema.prompts))
    if pairs := [" and ".join(names[column] for column in found) for found in shared]:
        text = f"{listing(pairs, separator='; ')} share a prompt, so text models confuse them"
        yield Finding("names", text)


def group_findings(dataset: ConceptDataset) -> Iterator[Finding]:
    first_split: dict[str, str] = {}
    pairs = zip(dataset.groups or (), dataset.split.tolist(), strict=False)
    if torn := sorted({g for g, split in pairs if first_split.setdefault(g, split) != split}):
        text = f"{counted(len(torn), 'group')} in more than one split: {listing(torn)}"
        yield Finding("splits", text)


def subgroup_findings(dataset: ConceptDataset) -> Iterator[Finding]:
    if dataset.subgroups is None:
        return
    rows = dataset.rows("test")
    pairs = zip(
        dataset.labels[rows].tolist(), np.asarray(dataset.subgroups)[rows].tolist(), strict=True
    )
    sizes = Counter(
        f"{dataset.classes[label]!r} in {name!r}" for label, name in pairs if name != ""
    )
    if few := [f"{group} ({size})" for group, size in sizes.items() if size < _FEW_TEST_IMAGES]:
        text = f"few test images are {listing(few)}, so worst-group scores are rough"
        yield Finding("splits", text)
