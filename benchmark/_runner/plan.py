"""From options to cells: which combinations run, which are skipped, and each one's identity."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from benchmark._common import InputError, MissingDataError, digest, file_digest, suggestion
from benchmark._inputs import (
    FEATURES_VERSION,
    PRESETS,
    DetectorSettings,
    locate_model,
    read_class_concepts,
)
from benchmark._plugins import (
    ACQUISITIONS,
    DATASETS,
    METHODS,
    METRICS,
    Entry,
    PluginError,
    checked_config,
    load_method,
    shared_code_hash,
    source_hash,
)
from benchmark._results import Record, Scorer
from benchmark._runner.dataset_ref import DatasetRef, describe, find_dataset
from benchmark._runner.options import Options, method_settings
from benchmark._runner.tasks import Cell, Stage
from benchmark.datasets import ConceptDataset
from benchmark.methods import Method, Need, Supervision, Weights

MISSING = "missing"
_NOT_IN_ALL = {"shapes-shortcut"}
_ON_EMBEDDINGS = {Need.IMAGE_EMBEDDINGS, Need.PATCH_TOKENS}
_ROLES = {
    Need.IMAGE_EMBEDDINGS: "backbone",
    Need.TEXT_EMBEDDINGS: "backbone",
    Need.PATCH_TOKENS: "backbone",
    Need.CNN_FEATURES: "cnn",
    Need.PIXELS: "cnn",
    Need.DETECTIONS: "detector",
}


@dataclass
class Plan:
    cells: list[Cell] = field(default_factory=list)
    datasets: list[ConceptDataset] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    """Plugins that could not be loaded. The rest still runs."""


def _with_contents(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings that name files count by those files' contents."""

    def is_file(value: Any) -> bool:
        return isinstance(value, str | Path) and Path(value).is_absolute() and Path(value).is_file()

    return {k: file_digest(Path(v)) if is_file(v) else v for k, v in settings.items()}


class _Planner:
    def __init__(self, options: Options, precision: str, locate: Callable[[str], Weights]) -> None:
        self.options, self.precision, self.locate, self.plan = options, precision, locate, Plan()
        self.protocol = options.protocol
        self.detector = DetectorSettings(
            options.detector_size, options.detector_images, options.class_concepts
        )
        self.scorer = self._scorer()
        self.rules: dict[Entry, list[str | None]] = {}
        self.stages: dict[tuple[DatasetRef, Need, Weights], Stage] = {}

    def _scorer(self) -> Scorer:
        plugins = [e for name in self.options.metrics for e in METRICS.resolve_all(name)]
        for entry in METRICS.entries.values():
            try:
                plugins += [entry] if Scorer((entry,)).info else []
            except PluginError as error:
                self.plan.broken.append(f"metric {entry.name}: {error}")
        return Scorer(
            tuple(dict.fromkeys(plugins)),
            self.options.costly_metrics,
            self.options.intervention_plan,
        )

    def methods(self) -> dict[Entry, type[Method]]:
        methods: dict[Entry, type[Method]] = {}
        for name in self.options.methods or METHODS.entries:
            rule = self.options.acquisition
            if not METHODS.knows(name) and METHODS.knows(name.rpartition("/")[0]):
                name, _, rule = name.rpartition("/")
            try:
                for entry in METHODS.resolve_all(name):
                    methods[entry] = load_method(entry)
                    self.rules.setdefault(entry, []).append(rule)
            except PluginError as error:
                self.plan.broken.append(f"method {Path(name).name}: {error}")
        names = [entry.name for entry in methods]
        for name in {name for name in names if names.count(name) > 1}:
            raise InputError(f"two methods are called {name!r}; give each class its own `name`")
        known = [*names, *METHODS.entries]
        for name in {key.partition("@")[0] for key in self.options.config} - set(known):
            raise InputError(f"settings for the unknown method {name!r}; {suggestion(name, known)}")
        return methods

    def datasets(self, lenient: bool) -> Iterator[tuple[DatasetRef, ConceptDataset]]:
        options, seen = self.options, dict[tuple[str, str], tuple[str, str]]()
        every = [name for name in DATASETS.entries if name not in _NOT_IN_ALL]
        if options.preset == "paper":
            every.remove("shapes-mini")
        searching = options.all and not options.quick
        for name in options.datasets or (every if searching else ["shapes-mini"]):
            try:
                ref = find_dataset(name, options)
                dataset = ref.load(download=options.download and not lenient)
            except MissingDataError as error:
                if options.datasets and not lenient:
                    raise
                self.plan.skipped.append(str(error))
                if not lenient:
                    continue
                # Any dataset of images has the same cells, so the built-in one stands in.
                stand_in = find_dataset("shapes-mini", options)
                dataset = dataclasses.replace(stand_in.load(), name=name, variant=MISSING)
            except PluginError as error:
                self.plan.broken.append(f"dataset {Path(name).name}: {error}")
                continue
            title, hashes = (dataset.name, dataset.variant), (dataset.data_hash, dataset.split_hash)
            if title not in seen:
                self.plan.datasets.append(dataset)
                yield ref, dataset
            if seen.setdefault(title, hashes) != hashes:
                raise InputError(
                    f"two datasets are called {dataset.name!r}; set `name` in dataset.toml"
                )

    def _model_choices(self, dataset: ConceptDataset, needs: set[Need]) -> list[dict[str, str]]:
        """The models by role, once for each backbone that the method runs with."""
        options = self.options
        named = {"backbone": options.image_text, "cnn": options.cnn, "detector": options.detector}
        needs = needs - {Need.TRUE_CONCEPTS}
        if not needs or needs - _ON_EMBEDDINGS:
            return [{role: named[role] for role in sorted({_ROLES[need] for need in needs})}]
        if dataset.embeddings is not None:
            return [{}]
        backbones = options.backbones or (options.self_supervised, options.image_text)
        return [{"backbone": backbone} for backbone in dict.fromkeys(backbones)]

    def _obstacle(self, dataset: ConceptDataset, method: type[Method]) -> str | None:
        if dataset.images is None and set(method.needs) - _ON_EMBEDDINGS - {Need.TRUE_CONCEPTS}:
            return "needs pixels or text, and the dataset has embeddings only"
        if method.supervision != Supervision.NONE and not _annotatable(dataset):
            return "needs concept labels, and the training split has none; see `annotate`"
        return None

    def add(
        self, ref: DatasetRef, dataset: ConceptDataset, methods: dict[Entry, type[Method]]
    ) -> None:
        if dataset.embeddings is not None and self.options.backbones:
            self.plan.skipped.append(f"--backbone on {dataset.name}: it brings its own embeddings")
        if self.options.annotator == "second" and dataset.second_annotation is None:
            raise InputError(f"--annotator second: {dataset.name} has no second annotation")
        common: dict[str, Any] = {
            "ref": ref,
            "info": describe(dataset),
            "prompts_hash": digest(dataset.schema.prompts),
            "precision": self.precision,
            "detector": self.detector,
            "out": self.options.out,
        }
        obstructed: dict[str, list[str]] = {}
        for entry, method in methods.items():
            if obstacle := self._obstacle(dataset, method):
                obstructed.setdefault(obstacle, []).append(entry.name)
                continue
            needs = {Need(need) for need in method.needs}
            if (
                Need.DETECTIONS in needs
                and self.detector.class_concepts
                and dataset.variant != MISSING
            ):
                read_class_concepts(self.detector.class_concepts, dataset)
            for asked in dict.fromkeys(self.rules[entry]):
                budgeted = method.supervision == Supervision.BUDGET
                rule = ACQUISITIONS.resolve(asked if asked and budgeted else method.acquisition)
                both = needs | set(getattr(rule.load(), "needs", ()))
                for names in self._model_choices(dataset, both):
                    weights = {role: self.locate(name) for role, name in names.items()}
                    self.plan.cells += self._cells(dataset, entry, method, rule, weights, common)
        self.plan.skipped += [
            f"{', '.join(names)} on {dataset.name}: {why}" for why, names in obstructed.items()
        ]

    def _stages(
        self, needs: set[Need], weights: dict[str, Weights], common: dict[str, Any]
    ) -> Iterator[Stage]:
        needs = needs | {Need.IMAGE_EMBEDDINGS} if Need.TEXT_EMBEDDINGS in needs else needs
        for need in (need for need in Need if need in needs and _ROLES.get(need) in weights):
            model = weights[_ROLES[need]]
            stage = Stage(need=need, weights=model, **common)
            yield self.stages.setdefault((common["ref"], need, model), stage)

    def _cells(
        self,
        dataset: ConceptDataset,
        entry: Entry,
        method: type[Method],
        rule: Entry,
        weights: dict[str, Weights],
        common: dict[str, Any],
    ) -> list[Cell]:
        needs, budgeted = (
            {Need(need) for need in (*method.needs, *getattr(rule.load(), "needs", ()))},
            method.supervision == Supervision.BUDGET,
        )
        config = checked_config(
            entry.name, method, method_settings(self.options, entry.name, dataset.name)
        )
        own_rule = ACQUISITIONS.resolve(method.acquisition)
        preset = PRESETS[self.options.preset]["config"].get(entry.name, {})
        defaults = checked_config(entry.name, method, preset)
        name = entry.name if rule == own_rule else f"{entry.name}/{rule.name}"
        models: dict[str, dict[str, Any]] = {
            role: {"name": model.name, "revision": model.revision}
            for role, model in weights.items()
        }
        if "detector" in models:
            models["detector"] |= _with_contents(vars(self.detector))
        shown = weights.get("backbone") or weights.get("cnn")
        backbone = (
            shown.name if shown else dataset.backbone if needs - {Need.TRUE_CONCEPTS} else "none"
        )
        protocol = (
            self.protocol
            if budgeted
            else self.protocol.model_copy(update={"rounds": 0, "budgets": ()})
        )
        precision = self.precision if weights else ""
        reads_prompts = needs & {Need.TEXT_EMBEDDINGS, Need.DETECTIONS}
        data = common["info"].model_dump(), common["prompts_hash"] if reads_prompts else ""
        code = (
            source_hash(entry),
            rule.name,
            source_hash(rule),
            shared_code_hash(),
            FEATURES_VERSION,
        )
        config_hash = digest(_with_contents(config))
        record = Record(
            dataset=common["info"],
            method=name,
            backbone=backbone,
            seed=0,
            supervision=Supervision(method.supervision).value,
            setup_hash=digest(
                name, backbone, data, code, config_hash, models, precision, protocol.model_dump()
            ),
            config=config,
            changed={key: value for key, value in config.items() if value != defaults[key]},
            bypasses_concepts=method.bypasses_concepts,
            predicts_concepts=method.predicts_concepts,
            config_hash=config_hash,
            protocol=protocol,
            models=models,
            precision=precision,
            notes=self._notes(dataset) if budgeted else [],
        )
        stages = tuple(self._stages(needs, weights, common))
        return [
            Cell(
                record=record.model_copy(update={"seed": seed}),
                method=entry,
                acquisition=rule,
                needs=frozenset(needs),
                weights=weights,
                stages=stages,
                scorer=self.scorer,
                fresh=self.options.fresh,
                **common,
            )
            for seed in range(self.options.seeds)
        ]

    def _notes(self, dataset: ConceptDataset) -> list[str]:
        wanted = max(self.protocol.wanted(_annotatable(dataset)))
        reached = self.protocol.steps(_annotatable(dataset))[-1]
        short = f"Shorter run: only {reached} training images can be annotated, not {wanted}."
        return [short] if reached < wanted else []


def _annotatable(dataset: ConceptDataset) -> int:
    return int((dataset.concepts[dataset.rows("train")] >= 0).any(axis=1).sum())


def _unresolved(name: str) -> Weights:
    return Weights(name, "transformers", name, "")


def make_plan(options: Options, precision: str, dry: bool = False) -> Plan:
    """A dry plan downloads nothing, and takes missing datasets and models in its stride."""
    if not (options.all or options.quick or options.datasets or options.methods):
        raise InputError("nothing to run; give --all, --quick, --dataset or --method")
    planner = _Planner(options, precision, _unresolved if dry else cache(locate_model))
    methods = planner.methods()
    for ref, dataset in planner.datasets(lenient=dry):
        planner.add(ref, dataset, methods)
    plan = planner.plan
    if not plan.cells and not dry:
        raise InputError(
            "\n".join(plan.broken or [f"nothing can run: {why}" for why in plan.skipped])
        )
    return plan
