"""The stored form of a cell's results and of a run."""

import math
from array import array
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, GetPydanticSchema, PlainSerializer

from benchmark._protocol import Protocol
from benchmark.methods import Role
from benchmark.metrics import BUILT_IN, Metric

FORMAT_VERSION = 3


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, protected_namespaces=())


class DatasetInfo(_Stored):
    name: str
    variant: str
    data_hash: str
    labels_hash: str = ""
    """Of all that `data_hash` covers but the pixels or embeddings. Formats 1 and 2 lack it."""
    split_hash: str
    scoring_hash: str = ""
    """Of the subgroups, locations and positive class, which scoring alone reads."""
    sizes: dict[str, int]
    """With folds, the fewest that any has for training and validation, and all for the test."""
    activations: list[str] = []
    classes: list[str] = []
    positive: str = ""
    dci_depth: int
    second_annotator: dict[str, float] = {}
    """`f1_concept`, `f1_macro` and `images`, on the test images that were annotated twice."""
    credit: str = ""
    note: str = ""

    @property
    def identity(self) -> dict[str, Any]:
        return self.model_dump(exclude={"labels_hash", "classes", "positive", "credit", "note"})


class MetricInfo(_Stored):
    title: str
    higher_is_better: bool | None
    source_hash: str = ""
    """Of a plugin's code, so that editing it has the metric computed again."""
    version: int = 1
    description: str = ""
    tables: tuple[str, ...] = ()
    is_optional: bool = False
    counts_images: bool = False
    flags_leaks: bool = False
    gated_by_concept: bool = False
    is_of_task: bool = False

    @classmethod
    def of(cls, metric: Metric, source_hash: str = "") -> Self:
        declared = {key: value for key, value in vars(metric).items() if key in cls.model_fields}
        is_of_task = bool({"task_probabilities", "intervention_shares"} & set(metric.needs))
        declared |= {"title": metric.title or metric.name, "is_of_task": is_of_task}
        return cls(**declared, source_hash=source_hash)

    @property
    def definition(self) -> tuple[int, str]:
        """Values are ranked together only if they have the same."""
        return self.version, self.source_hash


@lru_cache(maxsize=1_000)
def _shared(info: MetricInfo) -> MetricInfo:
    """The first of its equals, since every record of a run repeats them."""
    return info


BUILT_IN_METRICS = {metric.name: MetricInfo.of(metric) for metric in BUILT_IN}


def _packed(values: list[float | None]) -> Sequence[float]:
    return array("f", [math.nan if value is None else value for value in values])


def _unpacked(values: Sequence[float]) -> list[float | None]:
    return [None if math.isnan(each) else float(f"{each:.6g}") for each in values]


_Resampled = Annotated[
    Sequence[float | None],
    GetPydanticSchema(lambda _, schema_of: schema_of(list[float | None])),
    AfterValidator(_packed),
    PlainSerializer(_unpacked),
]
"""Most of a record. In memory they are float32, an eighth of a list's size, with NaN for null."""
_Points = Annotated[
    Sequence[float],
    GetPydanticSchema(lambda _, schema_of: schema_of(list[float])),
    AfterValidator(lambda values: array("d", values)),
    PlainSerializer(list),
]
"""One line of a curve's table, in a quarter of a list's size."""


class Score(_Stored):
    value: float | None
    reason: str | None = None
    """Why the value is null."""
    left_out: int = 0
    """Activations on which the metric is undefined."""
    per_concept: list[float | None] | None = None
    resampled: _Resampled | None = None
    """The value on each bootstrap resample of the test images."""


@lru_cache(maxsize=1_000)
def _null(reason: str | None, left_out: int) -> Score:
    return Score(value=None, reason=reason, left_out=left_out)


def _shared_if_null(score: Score) -> Score:
    """Most metrics are null before the last budget, and for the same few reasons."""
    is_null = score.value is None and score.per_concept is None and score.resampled is None
    return _null(score.reason, score.left_out) if is_null else score


class Step(_Stored):
    budget: int
    """In fully annotated images."""
    labels: int | None = None
    images_opened: int | None = None
    cost: float | None = None
    """In answers: `labels`, plus the price of the images opened."""
    positives_seen: list[int] | None = None
    fit_seconds: float | None = None
    predict_seconds: float | None = None
    score_seconds: float = 0.0
    details: dict[str, Any] = {}
    policies: list[str] = []
    """The intervention policies that were asked for; none if the fitted method was not examined."""
    metrics: dict[str, Annotated[Score, AfterValidator(_shared_if_null)]] = {}
    dci_ceiling: float | None = None
    """The disentanglement of the true concepts themselves."""
    curves: dict[str, list[_Points]] = {}

    def value(self, metric: str) -> float | None:
        return self.metrics[metric].value if metric in self.metrics else None


class Record(_Stored):
    format_version: int = FORMAT_VERSION
    dataset: DatasetInfo
    method: str
    backbone: str
    seed: int
    supervision: Literal["none", "budget", "full"]
    self_reported: bool = False
    is_published: bool = False
    """Whether it was read from the rows that ship in the package."""
    setup_hash: str
    """Covers all that decides the predictions, except the seed."""
    row_hash: str = ""
    """Covers what the user chose. A cell replaces only one with the same, after an edit."""
    sources: dict[str, str] = {}
    """The hash of each plugin and of each file that a setting names."""
    is_outdated: bool = False
    """Whether a later cell of its folder ran with other data, code or weights of the same name."""
    role: Role = Role.METHOD
    family: str = ""
    description: str = ""
    citation: str = ""
    acquisition: str = ""
    """The rule that chose a budgeted method's questions."""
    config: dict[str, Any] = {}
    changed: dict[str, Any] = {}
    """The settings that differ from the defaults."""
    choices: list[str] = []
    """The settings whose text is one of the words that the method declares, and so no secret."""
    selected_on: str = ""
    """The validation metric that chose these settings in a sweep."""
    bypasses_concepts: bool = False
    predicts_concepts: bool = True
    protocol: Protocol = Protocol()
    intervention_error: float | None = None
    """The chance that the `erring` policy's expert is wrong, if that policy was asked for."""
    models: dict[str, dict[str, Any]] = {}
    local_models: list[str] = []
    """The names in `models` that are paths, and not a hub's."""
    precision: str = ""
    notes: list[str] = []
    error: str | None = None
    """With `steps`, the method was fitted and its predictions are stored, but not scored."""
    metrics_version: int = 0
    metric_info: dict[str, Annotated[MetricInfo, AfterValidator(_shared)]] = {}
    steps: list[Step] = []
    load_seconds: float | None = None
    peak_memory_mb: float | None = None
    peak_gpu_memory_mb: float | None = None
    environment: dict[str, str] = {}
    finished: str = ""

    @property
    def key(self) -> str:
        """What names its cell in a `RunLog`."""
        return f"{self.setup_hash}/{self.seed}"

    @property
    def title(self) -> str:
        return table_title(self.dataset, self.protocol)


def table_title(dataset: DatasetInfo, protocol: Protocol) -> str:
    """The dataset and whatever keeps its table apart from others of that name."""
    marks = [dataset.variant] if dataset.variant else []
    if protocol.annotation_noise:
        marks.append(f"annotation noise {protocol.annotation_noise:g}")
    if protocol.label_noise:
        marks.append(f"label noise {protocol.label_noise:g}")
    if protocol.annotator == "second":
        marks.append("second annotator")
    if protocol.image_cost:
        marks.append(f"image cost {protocol.image_cost:g}")
    return f"{dataset.name} ({', '.join(marks)})" if marks else dataset.name


class StageTiming(_Stored):
    dataset: str
    work: str
    model: str
    seconds: float
    computed: int
    total: int
    cache_hit: bool = False
    """The latest run needed none of this work; the figures are from the run that did it."""


class RunLog(_Stored):
    format_version: int = FORMAT_VERSION
    skipped: list[str] = []
    failures: list[str] = []
    """What failed without a cell of its own, such as a plugin that cannot be imported."""
    stages: list[StageTiming] = []
    health: dict[str, list[str]] = {}
    """The lines of each dataset's health report, by its title."""
    reused: list[str] = []
    """The cells that the latest run found finished, each as its `Record.key`."""
    planned: dict[str, str] = {}
    """The label of each cell of the latest run, by its `Record.key`."""


class Snapshot(_Stored):
    """Several records in one small file, as a reference for `compare`."""

    format_version: int = FORMAT_VERSION
    records: list[Record]


def now() -> str:
    """As `Record.finished` has it."""
    return datetime.now(UTC).isoformat(timespec="microseconds")
