"""The units of work that executors run: a stage fills the cache, and a cell writes a record."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmark._backbones import Weights, choose_runtime
from benchmark._common import InputError
from benchmark._inputs import DetectorSettings, Models, split_inputs
from benchmark._plugins import Entry, code_hash, new_config
from benchmark._protocol import POLICIES, run_protocol
from benchmark._results import (
    CellStore,
    DatasetInfo,
    Record,
    Scorer,
    StageTiming,
    load_arrays,
    now,
    slug,
    truth_path,
)
from benchmark._runner.dataset_ref import annotatable_images
from benchmark._runner.execution.environment import environment, peak_memory
from benchmark._runner.execution.pooling import pooled
from benchmark._runner.execution.shared_dataset import SharedDataset
from benchmark._runner.execution.steps import StepTester
from benchmark._runner.execution.worker import Work
from benchmark.datasets import Extent, check_embeddings, with_label_noise
from benchmark.methods import Need

_NOT_SCORED = "fitted, but not scored; run again to score the stored predictions"


@dataclass(frozen=True, eq=False, kw_only=True)
class Context:
    """What all tasks on one dataset have in common."""

    data: SharedDataset
    info: DatasetInfo
    title: str
    cache: Path
    out: Path
    precision: str
    batch_size: int | None
    detector: DetectorSettings
    fresh: bool
    extent: Extent
    folds: int
    is_present: bool
    """False in a dry run, where a small dataset stands in for missing files."""

    def models(self, weights: dict[str, Weights], device: str) -> Models:
        runtime = choose_runtime(device, self.precision, self.batch_size)
        return Models(weights, runtime, self.cache, self.detector)


@dataclass(frozen=True)
class Stage:
    context: Context
    need: Need
    weights: Weights
    shard: int = 0
    shards: int = 1

    @property
    def work(self) -> Work:
        return Work.CHORE if self.need == Need.CNN else Work.ENCODING

    @property
    def data(self) -> SharedDataset:
        return self.context.data

    @property
    def label(self) -> str:
        return f"{self.context.info.name}: {self.need} by {self.weights.name}"

    @property
    def log(self) -> Path:
        name = slug(self.context.info.name, self.need, self.weights.name, self.shard)
        return self.context.out / "logs" / f"{name}.log"

    def split(self, shards: int) -> list["Stage"]:
        """Parts that can run at once, on several devices or nodes."""
        if self.need in (Need.TEXT_EMBEDDINGS, Need.CNN):
            return [self]
        shards = min(shards, self.context.info.sizes["train"])
        return [replace(self, shard=shard, shards=shards) for shard in range(shards)]

    def execute(self, device: str) -> StageTiming:
        context = self.context
        dataset = self.context.data.get()
        started = time.perf_counter()
        models = context.models(
            dict.fromkeys(("backbone", "cnn", "detector"), self.weights), device
        )
        computed, total = models.prepare(dataset, self.need, self.shard, self.shards, context.fresh)
        return StageTiming(
            dataset=context.info.name,
            work=self.need,
            model=self.weights.name,
            seconds=time.perf_counter() - started,
            computed=computed,
            total=total,
            cache_hit=not computed,
        )


@dataclass(frozen=True)
class Inspection:
    """Looks for embeddings that carry nothing or are wild, once all shards have stored theirs."""

    stage: Stage
    work = Work.CHORE

    @property
    def data(self) -> SharedDataset:
        return self.stage.data

    @property
    def label(self) -> str:
        return self.stage.label

    @property
    def log(self) -> Path:
        return self.stage.log

    def execute(self, device: str) -> list[str]:
        context, weights = self.stage.context, self.stage.weights
        dataset = context.data.get()
        assert dataset.images is not None
        embeddings = context.models({"backbone": weights}, device).embed(dataset.images)
        return check_embeddings(dataset, embeddings).lines()


@dataclass(frozen=True, eq=False, kw_only=True)
class Cell:
    """One dataset, method, backbone and seed, with all its budget steps."""

    context: Context
    record: Record
    """As planned: everything but the results."""
    method: Entry
    acquisition: Entry
    plugins: dict[str, Entry]
    """By their keys in `Record.sources`."""
    undeclared: dict[str, str]
    """For those that keep an earlier fit from being reused, the reason."""
    needs: frozenset[Need]
    weights: dict[str, Weights]
    stages: tuple[Stage, ...]
    scorer: Scorer
    work: Work

    def __getstate__(self) -> dict[str, Any]:
        # Without the metrics that the scorer has loaded: a worker must import plugins itself.
        return vars(self) | {"scorer": replace(self.scorer)}

    @property
    def data(self) -> SharedDataset:
        return self.context.data

    @property
    def key(self) -> str:
        return self.record.key

    @property
    def label(self) -> str:
        record = self.record
        settings = (f"{key}={value}" for key, value in record.changed.items())
        parts = record.dataset.name, record.method, *settings, record.backbone
        return f"{' '.join(parts)} seed {record.seed}"

    @cached_property
    def store(self) -> CellStore:
        return CellStore.of(self.context.out, self.record)

    @property
    def log(self) -> Path:
        return self.store.log

    def earlier_fit(self, stored: Record | None) -> Record | None:
        """`stored`, the record in its folder, if the fit behind it can be used again."""
        return (
            stored if not self.context.fresh and self.store.has_fit(stored, self.record) else None
        )

    def is_finished(self, stored: Record | None) -> bool:
        if stored is None or stored.error is not None or self.undeclared:
            return False
        return self.scorer.is_complete(stored) and not self.scorer.needs_fit(stored)

    def execute(self, device: str) -> None:
        stored = self.earlier_fit(self.store.stored())
        if stored and not (self.undeclared or self.scorer.needs_fit(stored)):
            try:
                return self.store.rescore(stored, self.scorer)
            except InputError:
                pass  # The stored predictions are damaged, so they are made again.
        scorer = self._keeping(stored)
        with peak_memory(device) as peaks:
            testers, load_seconds = self._fit(device, scorer)
            steps, predictions = pooled(testers)
            plan = scorer.interventions
            update = {
                "steps": steps,
                "notes": [*self.record.notes, *{note for each in testers for note in each.notes}],
                "load_seconds": load_seconds,
                "intervention_error": plan.error_rate if "erring" in plan.policies else None,
                "environment": environment(device),
            }
            record = self.record.model_copy(update=update)
            self.store.write(record.model_copy(update={"error": _NOT_SCORED}), predictions)
            truth = load_arrays(truth_path(self.context.out, self.context.info))
            record = scorer.complete(record, truth, predictions)
        self.store.write(record.model_copy(update={**peaks, "finished": now()}))
        if error := next(filter(None, (each.examination_error for each in testers)), None):
            raise error
        return None

    def _keeping(self, earlier: Record | None) -> Scorer:
        """A fit for further metrics also gives the policies and budgets that the cell had."""
        steps = earlier.steps if earlier else []
        plan = self.scorer.interventions
        wanted = {*plan.policies, *(policy for step in steps for policy in step.policies)}
        return replace(
            self.scorer,
            costly="every" if any(step.policies for step in steps[:-1]) else self.scorer.costly,
            interventions=replace(plan, policies=tuple(p for p in POLICIES if p in wanted)),
        )

    def _fit(self, device: str, scorer: Scorer) -> tuple[list[StepTester], float]:
        """A tester for the test split or for each fold, and the seconds spent on loading."""
        method_class = self.method.load()
        rule_class = self.acquisition.load()
        for key, entry in self.plugins.items():
            if code_hash(entry) != self.record.sources[key]:
                raise InputError(f"{entry.source}: was edited after the run began; run again")
        started = time.perf_counter()
        whole = self.context.data.get()
        models = self.context.models(self.weights, device)
        config = new_config(method_class, self.record.config)
        seed, protocol = self.record.seed, self.record.protocol
        # Every fold stops at the budgets that the smallest can pay for.
        protocol = protocol.model_copy(
            update={"budgets": protocol.steps(annotatable_images(whole))}
        )
        testers, load_seconds = [], 0.0
        for dataset in whole.parts():
            noise = protocol.label_noise
            taught = with_label_noise(dataset, noise, seed) if noise else dataset
            data, test = split_inputs(taught, self.needs, models, seed)
            load_seconds += time.perf_counter() - started
            plan, out = scorer.interventions, self.context.out
            tester = StepTester(dataset, test, self.record, plan, scorer.costly, out, models)
            train = dataset.rows("train")
            second = None if dataset.second_annotation is None else dataset.second_annotation[train]
            rounds = run_protocol(
                lambda: method_class(config),
                rule_class(),
                data,
                dataset.concepts[train],
                protocol,
                second,
                dataset.concepts[dataset.rows("val")],
            )
            # Each round has its own model and table of annotations, so no earlier one is kept.
            del data, test
            for fitted in rounds:
                tester.add(fitted)
                del fitted
            tester.release_inputs()
            testers.append(tester)
            started = time.perf_counter()
        return testers, load_seconds
