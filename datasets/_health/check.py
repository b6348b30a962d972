"""All the checks of a dataset, gathered into its report."""

from pathlib import Path

from benchmark._common import Array
from benchmark.datasets._copies import equal_embeddings, near_embeddings
from benchmark.datasets._dataset import ConceptDataset
from benchmark.datasets._health import labels
from benchmark.datasets._health.copies import copy_findings, near_copy_findings
from benchmark.datasets._health.inputs import embedding_findings, picture_findings
from benchmark.datasets._health.report import Finding, HealthReport
from benchmark.datasets._names import counted
from benchmark.datasets._splits import SPLITS

_SMALL_TEST_SPLIT = 200


def _title(dataset: ConceptDataset) -> str:
    return f"{dataset.name} ({dataset.variant})" if dataset.variant else dataset.name


def _overview(dataset: ConceptDataset) -> str:
    thing = "picture" if dataset.embeddings is None else "embedding"
    sizes = ", ".join(f"{len(dataset.rows(split)):,} {split}" for split in SPLITS)
    groups = f" in {counted(len(set(dataset.groups)), 'group')}" if dataset.groups else ""
    return (
        f"{counted(len(dataset), thing)}{groups} ({sizes}), "
        f"{counted(len(dataset.classes), 'class')}, {counted(len(dataset.schema), 'concept')}"
    )


def check_health(dataset: ConceptDataset, cache: Path, scored: bool = True) -> HealthReport:
    """What can be known before any encoding. Unless `scored`, no test split is expected."""
    classes, concepts = labels.count_labels(dataset)
    findings = [
        *(Finding("reading", note) for note in dataset.notes),
        *labels.class_findings(classes, scored),
        *labels.concept_findings(concepts, scored),
        *labels.label_in_disguise(dataset, concepts),
        *labels.name_findings(dataset),
        *labels.typing_findings(classes, concepts),
        *labels.group_findings(dataset),
        *labels.subgroup_findings(dataset),
    ]
    if dataset.embeddings is None:
        findings += picture_findings(dataset, cache)
    else:
        equal = equal_embeddings(dataset.embeddings)
        near = near_embeddings(dataset.embeddings)
        findings += copy_findings(dataset, equal, "embedding")
        findings += near_copy_findings(dataset, near, equal, "a training one, but for rounding")
        findings += embedding_findings(dataset, dataset.embeddings)
    read = [f"read {dataset.source}"] if dataset.source else []
    summary = (*read, _overview(dataset), *labels.class_dependence(dataset, concepts))
    if scored and len(dataset.scored_rows) < _SMALL_TEST_SPLIT and not dataset.is_cross_validated:
        summary += ("so small a test split gives rough figures; `run --folds 5` tests every image",)
    return HealthReport(_title(dataset), tuple(findings), summary, classes, concepts)


def check_embeddings(dataset: ConceptDataset, embeddings: Array) -> HealthReport:
    """Of the (images, dimensions) that an encoder made. It has no lines if they are sound."""
    return HealthReport(_title(dataset), tuple(embedding_findings(dataset, embeddings)))
