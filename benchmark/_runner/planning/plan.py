"""From options to cells: which combinations run, and which are skipped."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmark._backbones import Weights, is_downloaded
from benchmark._common import InputError, MissingDataError, digest
from benchmark._inputs import (
    CROPPING_PRESETS,
    SPARED_NEEDS,
    DetectorSettings,
    locate_model,
    read_class_concepts,
)
from benchmark._plugins import (
    DATASETS,
    DEFAULT_DATASET,
    ENCODERS,
    METRICS,
    Entry,
    PluginError,
    refuse_shared_helper_names,
    split_file,
    why_not_reused,
)
from benchmark._results import Record, Scorer, table_title
from benchmark._runner.dataset_ref import DatasetRef, annotatable_images, describe, find_dataset
from benchmark._runner.execution.shared_dataset import SharedDataset
from benchmark._runner.execution.tasks import Cell, Context, Stage
from benchmark._runner.execution.worker import Work
from benchmark._runner.options import Options
from benchmark._runner.planning.entrants import Entrant, find_entrants
from benchmark._runner.planning.identity import Setup
from benchmark._runner.planning.selection import (
    TUNING_FOLDER,
    Candidate,
    SweepChoice,
    selection_metric,
)
from benchmark._runner.planning.settings import check_targets, note_idle_options, variants
from benchmark._runner.suites import UnsuitedError, find_suite
from benchmark.datasets import ConceptDataset, HealthReport, check_health
from benchmark.methods import MODEL_ROLES, Need, Supervision, about, uses_gpu

MISSING = "missing"
_OF_THE_DATA = ("shift", "withhold", "suite", "positive")


@dataclass
class Plan:
    cells: list[Cell] = field(default_factory=list)
    selections: list[SweepChoice] = field(default_factory=list)
    """Sweeps whose cells wait for a choice on the validation split."""
    skipped: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    """Code that could not be loaded. The rest still runs."""
    built_ins: list[Record] = field(default_factory=list)
    """For each dataset and built-in method, with an `error` if the method cannot be imported."""
    health: list[HealthReport] = field(default_factory=list)


def _in_all(entry: Entry, preset: str) -> bool:
    try:
        return preset in entry.load().presets
    except PluginError:
        return True  # Loading it for the run reports the fault.


class Planner:
    """A dry one downloads nothing, and takes missing datasets and models in its stride."""

    def __init__(self, options: Options, precision: str, *, dry: bool = False) -> None:
        if not (
            options.all or options.quick or options.suite or options.datasets or options.methods
        ):
            raise InputError("nothing to run; give --all, --quick, --suite, --dataset or --method")
        self._options = options
        self._precision = precision
        self._dry = dry
        self.plan = Plan()
        self.scorer = self._make_scorer()
        self._selected_on = selection_metric(options.select, self.scorer)
        self._entrants, self._unloadable = find_entrants(options)
        self.plan.broken += [f"method {each.name}: {each.reason}" for each in self._unloadable]
        self._located: dict[str, Weights] = {}
        self._hashes: dict[tuple[str, str], tuple[str, str]] = {}

    @property
    def dataset_names(self) -> list[Any]:
        """With `--all`, the built-in one first."""
        options = self._options
        if options.suite:
            suite = find_suite(options.suite)
            named = [each for name in options.datasets for each in suite.datasets_called(name)]
            return [each for each in named or suite.datasets if not (each.shift and options.shift)]
        if options.datasets or not options.all or options.quick:
            return list(options.datasets or [DEFAULT_DATASET])
        return [name for name, entry in DATASETS.entries.items() if _in_all(entry, options.preset)]

    def _make_scorer(self) -> Scorer:
        options = self._options
        plugins = [entry for name in options.metrics for entry in METRICS.resolve_all(name)]
        for entry in METRICS.entries.values():
            try:
                plugins += [entry] if Scorer((entry,)).info else []
            except PluginError as error:
                self.plan.broken.append(f"metric {entry.name}: {error}")
        plan = options.intervention_plan
        return Scorer(tuple(dict.fromkeys(plugins)), options.costly_metrics, plan)

    def add_datasets(self, names: Sequence[Any]) -> None:
        options = self._options
        for name in names:
            try:
                ref = find_dataset(name, options)
                dataset = ref.load(download=options.download and not self._dry)
            except MissingDataError as error:
                if options.datasets and not self._dry:
                    raise
                self.plan.skipped += [str(error)] * (str(error) not in self.plan.skipped)
                if not self._dry or isinstance(error, UnsuitedError):
                    continue
                # Any dataset of images has the same cells, so the built-in one stands in.
                plain = options.model_copy(update=dict.fromkeys(_OF_THE_DATA))
                stand_in = find_dataset(DEFAULT_DATASET, plain).load()
                dataset = dataclasses.replace(stand_in, name=ref.folder.name, variant=MISSING)
            except PluginError as error:
                self.plan.broken.append(f"dataset {Path(str(name)).name}: {error}")
                continue
            title, hashes = (dataset.name, dataset.variant), (dataset.data_hash, dataset.split_hash)
            if title not in self._hashes:
                self._add(ref, dataset)
            if self._hashes.setdefault(title, hashes) != hashes:
                raise InputError(
                    f"two datasets are called {dataset.name!r}; set `name` in dataset.toml"
                )

    def check_settings(self) -> None:
        """Before any work. Datasets that `--all` has yet to load count by their names."""
        methods = [each.entry.name for each in self._entrants]
        methods += filter(None, (about(each.method).settings_of for each in self._entrants))
        methods += [each.name for each in self._unloadable]
        named = [] if self._options.datasets else self.dataset_names
        named = [each.name for each in named] if self._options.suite else named
        # The name of a method whose file is broken is not known.
        if all(each.is_built_in for each in self._unloadable):
            check_targets(self._options, methods, [*(name for name, _ in self._hashes), *named])

    def finish(self) -> Plan:
        plan = self.plan
        failed = any(record.error for record in self.plan.built_ins)
        cells = [*plan.cells, *(cell for each in plan.selections for cell in each.trials)]
        if not (cells or failed or self._dry):
            nothing = [f"nothing can run: {why}" for why in plan.skipped]
            raise InputError("\n".join(plan.broken or nothing))
        refuse_shared_helper_names(_plugin_files(cells))
        note_idle_options(
            self._options,
            budgeted=any(e.method.supervision == Supervision.BUDGET for e in self._entrants),
            roles={role for cell in cells for role in cell.weights},
        )
        return plan

    def _context(self, ref: DatasetRef, dataset: ConceptDataset, *, tuning: bool) -> Context:
        options = self._options
        is_present = dataset.variant != MISSING
        if tuning and is_present:
            if not len(dataset.rows("val")):
                raise InputError(f"{dataset.name}: has no validation split to choose settings on")
            dataset = dataset.for_tuning()
        info = describe(dataset, ref.spec)
        return Context(
            title=table_title(info, options.protocol),
            data=SharedDataset(dataset, ref, tuning=tuning),
            info=info,
            cache=options.cache_dir,
            out=options.out / TUNING_FOLDER if tuning and options.select else options.out,
            precision=self._precision,
            batch_size=options.batch_size,
            detector=DetectorSettings(
                options.detector_size, options.detector_images, options.class_concepts
            ),
            fresh=options.fresh,
            extent=ref.extent(dataset if is_present else None),
            folds=len(dataset.parts()) if is_present else ref.folds or 1,
            is_present=is_present,
        )

    def _add(self, ref: DatasetRef, dataset: ConceptDataset) -> None:
        options = self._options
        present = dataset.variant != MISSING
        if dataset.embeddings is not None and options.backbones and not options.quick:
            self.plan.skipped.append(f"--backbone on {dataset.name}: it brings its own embeddings")
        if options.annotator == "second" and dataset.second_annotation is None and present:
            raise InputError(f"--annotator second: {dataset.name} has no second annotation")
        health = None if self._dry else check_health(dataset, options.cache_dir)
        if health is not None:
            health.raise_if_refused()
        context = self._context(ref, dataset, tuning=options.validation)
        if health is not None:
            self.plan.health.append(replace(health, title=context.title))
        tuning = self._context(ref, dataset, tuning=True) if options.select else None
        self._add_built_ins(context)
        annotatable = annotatable_images(context.data.get())
        obstructed = dict[str, list[str]]()
        for entrant in self._entrants:
            spared = None if options.methods else _why_spared(entrant, ref, dataset, options)
            if obstacle := entrant.obstacle(dataset, annotatable) or spared:
                variants(options, entrant.entry.name, entrant.method, dataset.name)
                obstructed.setdefault(obstacle, []).append(entrant.entry.name)
                continue
            if Need.DETECTIONS in entrant.needs and options.class_concepts and present:
                read_class_concepts(options.class_concepts, dataset)
            for names in entrant.model_choices(dataset, options):
                weights = {role: self._locate(name, dataset) for role, name in names.items()}
                setup = self._setup(context, entrant, weights, annotatable)
                if tuning is not None and setup.variants.swept:
                    self._add_selection(context, tuning, entrant, setup)
                else:
                    for config in setup.variants.configs:
                        self.plan.cells += self._cells(context, setup, setup.record(config))
        self.plan.skipped += [
            f"{', '.join(dict.fromkeys(names))} on {dataset.name}: {why}"
            for why, names in obstructed.items()
        ]

    def _add_built_ins(self, context: Context) -> None:
        errors: dict[str, str | None] = {e.entry.name: None for e in self._entrants}
        errors |= {each.name: each.reason for each in self._unloadable if each.is_built_in}
        for name, error in errors.items():
            record = Record(
                dataset=context.info,
                method=name,
                backbone="none",
                seed=0,
                supervision="budget",
                setup_hash=digest(name, context.info.identity, self._options.protocol),
                row_hash=digest(name, context.title),
                protocol=self._options.protocol,
                error=error and f"cannot be imported: {error}",
            )
            self.plan.built_ins.append(record)

    def _locate(self, name: str, dataset: ConceptDataset) -> Weights:
        if name not in self._located:
            unresolved = Weights(name, "transformers", name, "")
            crop = self._options.preset in CROPPING_PRESETS
            is_unknown = self._dry and (ENCODERS.knows(name) or not is_downloaded(name))
            self._located[name] = (
                unresolved if is_unknown else locate_model(name, dataset.images, crop)
            )
        weights = self._located[name]
        if any(
            w.name == weights.name and w.revision != weights.revision
            for w in self._located.values()
        ):
            raise InputError(f"two models are called {weights.name!r}; give each its own `name`")
        return weights

    def _setup(
        self, context: Context, entrant: Entrant, weights: dict[str, Weights], annotatable: int
    ) -> Setup:
        return Setup(
            dataset=context.data.get(),
            info=context.info,
            annotatable=annotatable,
            entry=entrant.entry,
            method=entrant.method,
            rule=entrant.rule,
            needs=entrant.needs,
            variants=variants(self._options, entrant.entry.name, entrant.method, context.info.name),
            weights=weights,
            precision=self._precision,
            detector=context.detector,
            protocol=self._options.protocol,
            interventions=self.scorer.interventions,
        )

    def _add_selection(
        self, context: Context, tuning: Context, entrant: Entrant, setup: Setup
    ) -> None:
        metric = self._selected_on
        assert metric is not None
        trial = self._setup(tuning, entrant, setup.weights, annotatable_images(tuning.data.get()))
        scorer = replace(self.scorer, costly="last" if metric.costly else "never")
        candidates = [
            Candidate(
                trials=self._cells(tuning, trial, trial.record(config), scorer),
                cells=self._cells(context, setup, setup.record(config, metric.name)),
            )
            for config in setup.variants.configs
        ]
        self.plan.selections.append(SweepChoice(metric, setup.variants.swept, candidates))

    def _cells(
        self, context: Context, setup: Setup, record: Record, scorer: Scorer | None = None
    ) -> list[Cell]:
        reasons = {key: why_not_reused(entry) for key, entry in setup.plugins.items()}
        return [
            Cell(
                context=context,
                record=record.model_copy(update={"seed": seed}),
                method=setup.entry,
                acquisition=setup.rule,
                plugins=setup.plugins,
                undeclared={key: reason for key, reason in reasons.items() if reason},
                needs=setup.needs,
                weights=setup.weights,
                stages=tuple(_stages(context, setup)),
                scorer=scorer or self.scorer,
                work=Work.GPU_CELL if uses_gpu(setup.method, record.config) else Work.CELL,
            )
            for seed in range(self._options.seeds)
        ]


def _why_spared(
    entrant: Entrant, ref: DatasetRef, dataset: ConceptDataset, options: Options
) -> str | None:
    """Why a method is too costly to run without being named."""
    if ref.in_suite and not ref.in_suite.has_every_method and entrant.needs_more_than_a_backbone:
        return "the suite runs these here only if --method names them"
    for need, reason in SPARED_NEEDS.get(options.preset, {}).items():
        if need in entrant.needs and dataset.embeddings is None:
            return f"{reason}, so --preset {options.preset} runs these only if they are named"
    return None


def _plugin_files(cells: Iterable[Cell]) -> set[str]:
    names = {weights.source for cell in cells for weights in cell.weights.values()}
    names |= {e.source for cell in cells for e in (*cell.plugins.values(), *cell.scorer.plugins)}
    return {str(file) for file, _ in map(split_file, names) if file}


_PARTS_OF_NEEDS = {Need.IMAGE_TEXT_VIEW: [Need.IMAGE_EMBEDDINGS, Need.TEXT_EMBEDDINGS]}


def _stages(context: Context, setup: Setup) -> Iterator[Stage]:
    needs = setup.needs
    if needs & {Need.TEXT_EMBEDDINGS, Need.IMAGE_TEXT_VIEW}:
        needs |= {Need.IMAGE_EMBEDDINGS}
    if Need.ZOOM in needs:
        needs |= {Need.PATCH_TOKENS}
    for need in Need:
        # Further pictures are embedded only when the method brings them.
        if need in needs - {Need.IMAGE_TEXT_MODEL} and MODEL_ROLES.get(need) in setup.weights:
            for part in _PARTS_OF_NEEDS.get(need, [need]):
                yield Stage(context, part, setup.weights[MODEL_ROLES[need]])
