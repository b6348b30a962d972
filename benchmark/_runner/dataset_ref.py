"""From a dataset's name or path to the dataset, and what a record says about it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmark._answers import with_answers
from benchmark._common import MissingDataError, one_line, raise_problems, suggestion
from benchmark._plugins import DATASETS, Entry, PluginError
from benchmark._results import DatasetInfo
from benchmark._runner.options import Options, resolve_options
from benchmark._runner.suites import OtherLabelsError, SuiteDataset, UnsuitedError, find_suite
from benchmark.datasets import (
    SPLITS,
    UNKNOWN,
    ConceptDataset,
    DatasetSpec,
    Extent,
    ImageFiles,
    InputError,
    faults_unless_verified,
    load_table,
    with_folds,
    with_positive,
    with_shift,
    withholding,
)
from benchmark.metrics import concept_f1, macro_f1


@dataclass(frozen=True)
class DatasetRef:
    source: Entry | ConceptDataset | None
    """None for a table dataset."""
    folder: Path
    cache: Path
    max_images: int | None = None
    shift: tuple[str, float] | None = None
    """A concept, and the share in which it goes with the class."""
    withheld: tuple[int | tuple[str, ...], int] | None = None
    """Concepts or their number, and the seed that picks them."""
    folds: int | None = None
    positive: str = ""
    in_suite: SuiteDataset | None = None

    @property
    def spec(self) -> DatasetSpec | None:
        return self.source.load() if isinstance(self.source, Entry) else None

    def extent(self, dataset: ConceptDataset | None) -> Extent:
        """That of the dataset or its first fold. Without it, the one that is declared."""
        if dataset is not None:
            part = dataset.parts()[0]
            sizes = (len(part.rows(split)) for split in SPLITS)
            return Extent._make((*sizes, dataset.schema.width, len(dataset.classes)))
        declared = (self.spec and self.spec.extent) or Extent(0, 0, 0, 0, 0)
        share = min((self.max_images or declared.images) / max(declared.images, 1), 1)
        return Extent._make((*(round(share * size) for size in declared[:3]), *declared[3:]))

    def load(self, download: bool = False) -> ConceptDataset:
        if self.source is None:
            dataset = with_answers(load_table(self.folder, self.cache), self.folder)
        elif isinstance(self.source, Entry):
            dataset = self._load_named(self.source, download)
        else:
            dataset = self.source
        dataset = dataset.subsample(self.max_images or len(dataset))
        if self.in_suite and self.spec:
            try:
                self.in_suite.check(dataset)
            except MissingDataError as error:
                remedy = self.spec.how_to_get
                if isinstance(error, OtherLabelsError) and (files := self.spec.suite_labels):
                    urls = " and ".join(each.url for each in files)
                    remedy = f"put {urls} in that folder, and remove any class_concepts.csv"
                    if download:
                        self._fetch(replace(self.spec, downloads=files, how_to_get=remedy))
                        return self.load()
                raise MissingDataError(f"{self.folder}: {error}; {remedy}") from error
        if self.shift:
            dataset = with_shift(dataset, *self.shift)
        if self.positive:
            dataset = with_positive(dataset, self.positive)
        if self.withheld:
            dataset = withholding(dataset, *self.withheld)
        if self.source is not None and isinstance(dataset.images, ImageFiles):
            raise_problems(dataset.name, faults_unless_verified(dataset.images, self.cache))
        return with_folds(dataset, self.folds, self.cache) if self.folds else dataset

    def _fetch(self, spec: DatasetSpec) -> None:
        from benchmark.datasets import download

        try:
            download(spec, self.folder)
        except InputError as error:
            if self.in_suite:  # It goes on with its other datasets.
                raise MissingDataError(str(error)) from error
            raise

    def _load_named(self, entry: Entry, download: bool) -> ConceptDataset:
        spec: DatasetSpec = entry.load()
        try:
            dataset: object = spec.load(self.folder, self.cache)
        except MissingDataError as error:
            if download and spec.downloads:
                self._fetch(spec)
                return self._load_named(entry, download=False)
            remedy = f"{'add --download, or ' if spec.downloads else ''}{spec.how_to_get}"
            raise MissingDataError(f"{entry.name}: {error}; {remedy}") from error
        except Exception as error:
            if entry.is_built_in or isinstance(error, InputError):
                raise
            raise PluginError(
                f"{entry.source}: {type(error).__name__}: {one_line(error)}"
            ) from error
        if not isinstance(dataset, ConceptDataset):
            raise PluginError(f"{entry.source}: `load` must return a ConceptDataset")
        return dataset


def find_dataset(name: Any, options: Options) -> DatasetRef:
    """From a registered name, a path, a `DatasetSpec`, a `ConceptDataset` or a suite's entry."""
    if options.suite and not isinstance(name, SuiteDataset):
        name = find_suite(options.suite).datasets_called(name)[0]
    if isinstance(name, SuiteDataset):
        if name.folds and (options.select or options.validation or options.shift):
            raise UnsuitedError(
                f"{name.name}: the suite tests all its images, in folds, which does not go with "
                "--select, --validation or --shift"
            )
        own = {"suite": "", "max_images": name.max_images, "folds": name.folds}
        own["shift"] = name.shift or options.shift
        return replace(find_dataset(name.loader, options.model_copy(update=own)), in_suite=name)
    source: Entry | ConceptDataset | None
    if not isinstance(name, str | ConceptDataset | DatasetSpec):
        raise InputError(
            f"a dataset is a name, a path, a DatasetSpec or a ConceptDataset, not a "
            f"{type(name).__name__}; see ConceptDataset.from_huggingface and from_torch"
        )
    if isinstance(name, ConceptDataset):
        source, folder = name, options.data_dir
    elif not isinstance(name, str) or DATASETS.knows(name):
        source = DATASETS.resolve(name)
        folder = options.data_dir / (source.load().folder or source.name)
    else:
        source = None
        folder = Path(name).expanduser().resolve()
        if not folder.exists():
            hint = suggestion(name, DATASETS.entries)
            raise InputError(f"{name!r} is neither a dataset's name nor a path; {hint}")
    shift = (options.shift, options.shift_strength) if options.shift else None
    withheld = (options.withhold, options.withhold_seed) if options.withhold else None
    changes = options.max_images, shift, withheld, options.folds, options.positive
    return DatasetRef(source, folder, options.cache_dir, *changes)


def annotatable_images(dataset: ConceptDataset) -> int:
    """The training images that have a concept label. With folds, the fewest that any has."""
    has_label = (dataset.concepts != UNKNOWN).any(axis=1)
    return min(int(has_label[part.rows("train")].sum()) for part in dataset.parts())


def _second_annotator(dataset: ConceptDataset) -> dict[str, float]:
    """How the second annotator scores against the first, on the test images that both saw."""
    if dataset.second_annotation is None:
        return {}
    rows = dataset.scored_rows
    rows = rows[(dataset.second_annotation[rows] != UNKNOWN).any(axis=1)]
    if not len(rows):
        return {}
    second = dataset.schema.activations(dataset.second_annotation[rows])
    first = np.where(np.isnan(second), np.nan, dataset.schema.activations(dataset.concepts[rows]))
    scores = {
        "f1_concept": concept_f1(first, np.nan_to_num(second)),
        "f1_macro": macro_f1(first, np.nan_to_num(second), dataset.schema.owners),
    }
    defined = {name: score for name, score in scores.items() if np.isfinite(score)}
    return defined | {"images": len(rows)}


def describe(dataset: ConceptDataset, spec: DatasetSpec | None) -> DatasetInfo:
    parts = dataset.parts()
    sizes = {split: min(len(part.rows(split)) for part in parts) for split in SPLITS}
    return DatasetInfo(
        name=dataset.name,
        variant=dataset.variant,
        data_hash=dataset.data_hash,
        labels_hash=dataset.labels_hash,
        split_hash=dataset.split_hash,
        scoring_hash=dataset.scoring_hash,
        sizes=sizes | {"test": len(dataset.scored_rows)},
        classes=list(dataset.classes),
        positive=dataset.positive,
        activations=list(dataset.schema.activation_names),
        dci_depth=dataset.dci_depth,
        second_annotator=_second_annotator(dataset),
        credit=spec.credit if spec else "",
        note=spec.note if spec else "",
    )


def folder_or_dataset(given: Any, **places: Any) -> Path | ConceptDataset:
    """For `fit`. A path that exists is a table dataset, even if a dataset has that name."""
    if isinstance(given, Path | str) and (Path(given).exists() or not DATASETS.knows(str(given))):
        return Path(given)
    options = resolve_options(**{key: place for key, place in places.items() if place})
    return find_dataset(str(given) if isinstance(given, Path) else given, options).load()
