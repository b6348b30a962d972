"""The Python counterparts of the `run`, `fit` and `predict` commands."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack

import pandas as pd

from benchmark._model import Model, Project, ProjectOptions, Wishes
from benchmark._protocol import own_random_state
from benchmark._results import read_records
from benchmark._runner import execute, experiment_options, folder_or_dataset
from benchmark.leaderboard import results_frame

if TYPE_CHECKING:
    from benchmark.datasets import ConceptDataset, DatasetSpec
    from benchmark.methods import Acquisition, Method
    from benchmark.metrics import Metric

_Item = TypeVar("_Item")
_Several: TypeAlias = _Item | str | Path | Iterable[_Item | str | Path]


class RunOptions(TypedDict, total=False):
    all: bool
    quick: bool
    suite: str
    datasets: _Several["ConceptDataset | DatasetSpec"]
    methods: _Several["type[Method]"]
    backbones: _Several[str]
    metrics: _Several["Metric"]
    seeds: int
    rounds: int
    budgets: int | str | Iterable[int | str]
    image_cost: float
    annotator: Literal["first", "second"]
    annotation_noise: float
    label_noise: float
    shift: str
    shift_strength: float
    withhold: int | str | Iterable[str]
    withhold_seed: int
    acquisition: "str | Path | type[Acquisition] | None"
    interventions: str | Iterable[str]
    intervention_error: float
    costly_metrics: Literal["last", "every", "never"]
    max_images: int | None
    validation: bool
    folds: int | None
    positive: str
    config: str | Path | Mapping[str, Mapping[str, Any]]
    settings: Mapping[str, Mapping[str, Any]]
    sweep: Mapping[str, Mapping[str, Sequence[Any]]]
    select: str | None
    preset: Literal["light", "paper"]
    image_text: str | Path
    self_supervised: str | Path
    cnn: str | Path
    detector: str | Path
    detector_size: int | None
    detector_images: int | None
    class_concepts: str | Path | None
    data_dir: str | Path
    cache_dir: str | Path
    out: str | Path
    download: bool
    fresh: bool
    figures: bool
    pictures: bool
    devices: str | int | Iterable[str | int]
    precision: Literal["auto", "fp32", "bf16", "int8"]
    batch_size: int | None
    executor: Literal["local", "ray"]
    jobs: int | None
    threads: int
    timeout: float | None
    ray_address: str | None
    gpus_per_cell: float


def run(**options: Unpack[RunOptions]) -> pd.DataFrame:
    """Do what `cbm-benchmark run` does, and return the rows of results.csv.

    A failed cell is a row with an `error`. Bad input raises `benchmark.datasets.InputError`.

    Args:
        all, quick: Every method on every dataset that is found; a small table. Both False.
        suite: A named set-up, such as "core", which fixes datasets, budgets, seeds and models.
        datasets, methods, backbones, metrics: Names, paths or objects, one or a list of each. By
            default shapes-mini, every method, the preset's two backbones, and no further metric.
        seeds, rounds: How many seeds (3), and rounds of 60 images after the first 40 (5).
        budgets: Numbers of fully annotated images, or "all", in place of `rounds`.
        image_cost: What opening an image costs, in answers (0).
        annotator, annotation_noise: Whose mistakes the expert makes ("first"); a wrong share (0).
        label_noise: The share of the training and validation task labels that are changed (0).
        shift, shift_strength: A concept to go with the class in training (none), and how far (0.9).
        withhold, withhold_seed: Concepts to hide, by name or number (0); the seed that picks (0).
        pictures: Whether the page shows a few test pictures with their heat maps (False).
        acquisition: A rule for all budgeted methods. By default each has its own.
        interventions, intervention_error: Further policies (none); the erring expert's rate (0.1).
        costly_metrics: At which budgets they are computed ("last").
        max_images, validation: A seeded subsample (none); scoring on the validation split (False).
        folds, positive: Cross-validation over all images (none); the class for sensitivity.
        config: {method: {key: value}}, or an experiment's TOML file. `settings` overrule it.
        sweep, select: {method: {key: values}}; the validation metric that picks one (none).
        preset: The pretrained models ("light"). `image_text`, `self_supervised`, `cnn`,
            `detector`, `detector_size` and `detector_images` each replace one of its choices.
        class_concepts: A JSON file with the detector's concepts for each class (none).
        data_dir, cache_dir, out: Folders ("data", the user's cache folder, "results").
        download, fresh, figures: Fetch datasets (False); fit all again (False); draw (True).
        devices, precision, batch_size: By default, what suits the first GPU or else the CPU.
        jobs, threads, timeout: Workers (one per core, up to 8); a cell's threads (1) and seconds.
        executor, ray_address, gpus_per_cell: Where cells run ("local"); Ray's head; the GPUs
            of work that uses one (1, if the cluster has any).
    """
    resolved = experiment_options(**options)
    execute(resolved)
    return results_frame(read_records([resolved.out]))


def fit(
    folder: "str | Path | ConceptDataset",
    *,
    examples: bool = False,
    folds: int | None = None,
    positive: str | None = None,
    sensitivity: float | None = None,
    data_dir: str | Path | None = None,
    **options: Unpack[ProjectOptions],
) -> Model:
    """Measure a method out of fold, and then fit it to all cases. `Model.save` stores it.

    Args:
        folder: A table dataset or its dataset.toml, a `ConceptDataset`, or a name in `data_dir`.
        folds: For the figures of `Model.card`: the dataset's own, or five. 0 measures nothing.
        positive, sensitivity: A class, and the share of it that the labels should find (none).
        examples: Whether the model keeps the ids and paths of annotated pictures, to name the
            most similar ones. By default it does not.
        answers: The folder of its answers. By default `folder`/cbm-answers.
        method, config: A name or a plugin's file ("vh-cbm-focus"), and its settings (none).
        acquisition: A rule, whose needs are then met too. By default the method's own.
        backbone, image_text, cnn, detector: Pretrained models. By default the light preset's.
        device, cache_dir: By default the first GPU or else the CPU, and the user's cache folder.
    """
    wishes = Wishes(examples=examples, folds=folds, positive=positive, sensitivity=sensitivity)
    source = folder_or_dataset(folder, data_dir=data_dir, cache_dir=options.get("cache_dir"))
    with own_random_state():
        return Model._fit(Project.open(source, **options), wishes)


def load_model(
    path: str | Path,
    *,
    method: str | Path | None = None,
    backbone: str | Path | None = None,
    image_text: str | Path | None = None,
    cnn: str | Path | None = None,
) -> Model:
    """A model that the `fit` command or `Model.save` wrote.

    Args:
        path: Its folder.
        method: Your copy of its plugin file. Needed unless you fitted it on this machine.
        backbone, image_text, cnn: The same for encoder plugins, or local models that have moved.
    """
    return Model._load(Path(path), method=method, backbone=backbone, image_text=image_text, cnn=cnn)
