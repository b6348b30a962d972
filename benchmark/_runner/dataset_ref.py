"""From a dataset's name or path to the dataset, in the planner and again in each worker."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmark._common import MissingDataError, one_line, raise_problems, suggestion
from benchmark._plugins import DATASETS, Entry, PluginError
from benchmark._results import DatasetInfo
from benchmark._runner.options import Options
from benchmark.datasets import (
    SPLITS,
    UNKNOWN,
    ConceptDataset,
    DatasetSpec,
    ImageFiles,
    InputError,
    faults_unless_verified,
    load_table,
)
from benchmark.metrics import BUILT_IN, Evaluation, defined_mean


@dataclass(frozen=True)
class DatasetRef:
    entry: Entry | None
    """None for a table dataset."""
    folder: Path
    cache: Path
    max_images: int | None = None
    validation: bool = False

    def load(self, download: bool = False) -> ConceptDataset:
        if self.entry is None:
            dataset = load_table(self.folder, self.cache)
        else:
            dataset = self._load_named(self.entry, download)
        dataset = dataset.subsample(self.max_images or len(dataset))
        dataset = dataset.for_tuning() if self.validation else dataset
        if self.entry is not None and isinstance(dataset.images, ImageFiles):
            raise_problems(dataset.name, faults_unless_verified(dataset.images, self.cache))
        return dataset

    def _load_named(self, entry: Entry, download: bool) -> ConceptDataset:
        spec: DatasetSpec = entry.load()
        try:
            return spec.load(self.folder, self.cache)
        except MissingDataError as error:
            if download and spec.downloads:
                from benchmark.datasets import download as fetch

                fetch(spec, self.folder)
                return self._load_named(entry, download=False)
            remedy = f"{'add --download, or ' if spec.downloads else ''}{spec.how_to_get}"
            raise MissingDataError(f"{entry.name}: {error}; {remedy}") from error
        except Exception as error:
            if entry.is_built_in or isinstance(error, InputError):
                raise
            raise PluginError(
                f"{entry.source}: {type(error).__name__}: {one_line(error)}"
            ) from error


def find_dataset(name: str, options: Options) -> DatasetRef:
    entry, folder = None, Path(name).expanduser().resolve()
    if DATASETS.knows(name):
        entry = DATASETS.resolve(name)
        folder = options.data_dir / entry.name
    elif not folder.exists():
        raise InputError(
            f"{name!r} is neither a dataset's name nor a path; {suggestion(name, DATASETS.entries)}"
        )
    return DatasetRef(entry, folder, options.cache_dir, options.max_images, options.validation)


def _second_annotator(dataset: ConceptDataset) -> dict[str, float]:
    """How the second annotator scores against the first, on the test images that both saw."""
    if dataset.second_annotation is None:
        return {}
    rows = dataset.rows("test")
    rows = rows[(dataset.second_annotation[rows] != UNKNOWN).any(axis=1)]
    if not len(rows):
        return {}
    second = dataset.schema.activations(dataset.second_annotation[rows])
    first = np.where(np.isnan(second), np.nan, dataset.schema.activations(dataset.concepts[rows]))
    decisions = np.nan_to_num(second)
    test = Evaluation(
        labels=dataset.labels[rows],
        truth=first,
        scores=decisions,
        decisions=decisions,
        owners=dataset.schema.owners,
    )
    scores = {
        metric.name: defined_mean(np.ravel(metric.compute(test)))
        for metric in BUILT_IN
        if metric.name in ("f1_concept", "f1_macro")
    }
    defined = {name: score for name, score in scores.items() if np.isfinite(score)}
    return defined | {"images": len(rows)}


def describe(dataset: ConceptDataset) -> DatasetInfo:
    return DatasetInfo(
        name=dataset.name,
        variant=dataset.variant,
        data_hash=dataset.data_hash,
        split_hash=dataset.split_hash,
        sizes={split: len(dataset.rows(split)) for split in SPLITS},
        activations=list(dataset.schema.activation_names),
        dci_depth=dataset.dci_depth,
        second_annotator=_second_annotator(dataset),
    )
