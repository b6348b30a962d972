"""Running cells into one folder: each stage once, each failure apart, and a fresh report."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from benchmark._common import collecting_seldom, unless_held, write_text
from benchmark._results import (
    BUILT_IN_METRICS,
    Record,
    RunLog,
    Scorer,
    StageTiming,
    is_outdated,
    load_arrays,
    meanings,
    now,
    read_run_log,
    record_paths,
    save_arrays,
    save_map_examples,
    score_again,
    set_aside,
    truth_of_test_split,
    truth_path,
)
from benchmark._runner.execution.executors import Executor
from benchmark._runner.execution.schedule import Agenda
from benchmark._runner.execution.tasks import Cell, Context, Inspection, Stage
from benchmark._runner.execution.waves import prerequisites, waves
from benchmark._runner.execution.worker import Failure, Task
from benchmark._runner.planning.estimate import refuse_unless_room
from benchmark._runner.planning.plan import Plan
from benchmark.leaderboard import report

_SECONDS_BETWEEN_REPORTS = 30
_SECONDS_AFTER_STAGES = 10
_WORK_PER_REPORT = 20
"""Interim reports take at most one part in this many of the run's time."""
_ROUNDING = 1e-6
_OF_ENCODER = "note: encoded by "
_log = logging.getLogger("benchmark")


def _joined(shards: list[StageTiming]) -> StageTiming:
    computed = sum(shard.computed for shard in shards)
    whole = {
        "seconds": max(shard.seconds for shard in shards),
        "computed": computed,
        "total": sum(shard.total for shard in shards),
        "cache_hit": not computed,
    }
    return shards[0].model_copy(update=whole)


def _built_in_values(record: Record | None) -> dict[tuple[int, str], float]:
    return {
        (step.budget, name): score.value
        for step in (record.steps if record else [])
        for name, score in step.metrics.items()
        if score.value is not None and name in BUILT_IN_METRICS
    }


class Progress:
    """`show_first` gets the first interim table."""

    def __init__(
        self, executor: Executor, plan: Plan, out: Path, show_first: Callable[[str], None] | None
    ) -> None:
        self._executor, self._plan, self._out, self._show_first = executor, plan, out, show_first
        self._shard_timings: dict[Stage, list[StageTiming]] = {}
        self._planned: dict[str, str] = {}
        self._reused: list[str] = []
        self._contexts: list[Context] = []
        self._due: dict[Cell, None] = {}
        self._scored: set[Path] = set()
        self._earlier_values: dict[Cell, dict[tuple[int, str], float]] = {}
        self._done, self._reported = 0, False
        self._began = now()
        self._next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        self.failures: list[Failure] = []
        earlier = read_run_log(out)
        self._health = dict(earlier.health)
        self._told = 0
        self._timings = {
            (stage.dataset, stage.work, stage.model): stage.model_copy(update={"cache_hit": True})
            for stage in earlier.stages
        }

    def tell_health(self) -> None:
        """Of the datasets that have joined the plan since the last call."""
        for health in self._plan.health[self._told :]:
            earlier = self._health.get(health.title, [])
            of_encoders = [line for line in earlier if line.startswith(_OF_ENCODER)]
            self._health[health.title] = health.lines() + of_encoders
            level = logging.WARNING if health.findings else logging.INFO
            _log.log(level, "%s", "\n  ".join([health.title, *health.lines()]))
        self._told = len(self._plan.health)

    def _tell_of_encoder(self, stage: Stage, lines: list[str]) -> None:
        title = stage.context.title
        start = f"{_OF_ENCODER}{stage.weights.name}: "
        others = [line for line in self._health.get(title, []) if not line.startswith(start)]
        own = [start + line.removeprefix("note: ") for line in lines]
        self._health[title] = others + own
        if own:
            _log.warning("%s", "\n  ".join([title, *own]))

    @collecting_seldom()
    def add(self, cells: list[Cell]) -> None:
        """Take on those of the cells that are new to this run and not finished."""
        cells = [cell for cell in cells if cell.key not in self._planned]
        current = meanings(*(cell.record for cell in cells))
        records = set_aside(self._out, lambda record: is_outdated(record, current))
        reused = 0
        reasons = dict[str, str]()
        for cell in cells:
            self._planned[cell.key] = cell.label
            earlier = cell.earlier_fit(records.get(cell.store))
            if cell.is_finished(earlier):
                self._reused.append(cell.key)
                reused += 1
                continue
            self._due[cell] = None
            if cell.undeclared and (stored := cell.store.fitted(cell.record)):
                self._earlier_values[cell] = _built_in_values(stored)
                reasons |= cell.undeclared
        for context in dict.fromkeys(cell.context for cell in cells):
            self._save_truth(context)
            self._contexts.append(context)
        if cells:
            _log.info("%d cells, %d of them already in %s", len(cells), reused, self._out)
        for plugin, reason in reasons.items():
            _log.warning("note: the %s is fitted again, since %s", plugin, reason)
        self._write_log()

    def _save_truth(self, context: Context) -> None:
        """Masks are slow to read, so a dataset with nothing left to score keeps what it has."""
        path = truth_path(self._out, context.info)
        if not path.exists() or any(cell.context is context for cell in self._due):
            save_arrays(path, truth_of_test_split(context.data.get()))

    def run(self) -> None:
        if not self._due:
            return
        refuse_unless_room(self._due)
        in_waves = waves(list(self._due))
        first_wave = set(in_waves[0])
        after = prerequisites(in_waves, self._executor.shards())
        for task, outcome in self._executor.run(Agenda(after, self._announce)):
            assert isinstance(task, Cell | Stage | Inspection)
            failure = outcome if isinstance(outcome, Failure) else None
            if failure and not failure.is_inherited:
                self._fail(task, failure)
            if isinstance(task, Cell):
                self._finish(task, failure)
                first_wave.discard(task)
                is_first_table = not (first_wave or self._reported)
                if self._due and (is_first_table or time.monotonic() > self._next_report):
                    self._interim_report()
            elif failure is None and isinstance(task, Stage):
                self._note_timing(task, outcome)
            elif failure is None and isinstance(task, Inspection):
                self._tell_of_encoder(task.stage, outcome)

    def report(self, *, figures: bool, pictures: bool = False) -> str:
        self._write_log()
        if not record_paths(self._out):
            return ""
        due = {cell.key for cell in self._due}
        for context in self._contexts if pictures else ():
            truth = load_arrays(truth_path(self._out, context.info))
            save_map_examples(self._out, context.info, context.data.get(), truth)
        return report([self._out], self._out, figures=figures, pictures=pictures, due=due)

    def _interim_report(self) -> None:
        started = time.monotonic()
        text = self.report(figures=False)
        seconds = time.monotonic() - started
        pause = max(_SECONDS_BETWEEN_REPORTS, _WORK_PER_REPORT * seconds)
        self._next_report = time.monotonic() + pause
        if self._show_first and not self._reported:
            self._show_first(text)
        self._reported = True

    def _write_log(self) -> None:
        log = RunLog(
            skipped=self._plan.skipped,
            failures=self._plan.broken,
            stages=list(self._timings.values()),
            health=self._health,
            reused=self._reused,
            planned=self._planned,
        )
        with unless_held(self._out / "run.json"):
            write_text(self._out / "run.json", log.model_dump_json(indent=1))

    def _fail(self, task: Cell | Stage | Inspection, failure: Failure) -> None:
        self.failures.append(failure)
        _log.error("%s failed: %s (see %s)", task.label, failure.message, task.log)
        with suppress(OSError):  # The disk may be what failed, and the message is out already.
            write_text(task.log, f"{failure.message}\n\n{failure.traceback}")

    def _announce(self, task: Task) -> None:
        if isinstance(task, Stage) and not task.shard:
            _log.info("preparing %s", task.label)

    def _note_timing(self, part: Stage, timing: StageTiming) -> None:
        # After a long encoding, a report at once would hold a single new cell.
        self._next_report = max(self._next_report, time.monotonic() + _SECONDS_AFTER_STAGES)
        shards = self._shard_timings.setdefault(replace(part, shard=0), [])
        shards.append(timing)
        if len(shards) == part.shards and (whole := _joined(shards)).total:
            key = whole.dataset, whole.work, whole.model
            self._timings[key] = whole if whole.computed else self._timings.get(key, whole)

    def _compare_with_earlier(self, cell: Cell) -> None:
        """Other results from the same code show that something which a plugin reads has changed."""
        if not (before := self._earlier_values.pop(cell, None)):
            return
        after = _built_in_values(cell.store.fitted(cell.record))
        if any(abs(after.get(key, value) - value) > _ROUNDING for key, value in before.items()):
            set_aside(
                self._out,
                lambda record: (
                    record.key not in self._planned
                    and not cell.undeclared.keys().isdisjoint(record.sources)
                ),
            )

    def score_others(self, scorer: Scorer) -> None:
        """A metric plugin has one definition in a folder, so the other cells get this run's."""
        if scorer.plugins:
            score_again(self._out, replace(scorer, has_built_ins=False), self._scored)

    def _finish(self, cell: Cell, failure: Failure | None) -> None:
        del self._due[cell]
        self._done += 1
        if failure is None:
            cell.log.unlink(missing_ok=True)
            self._scored.add(cell.store.folder)
            self._compare_with_earlier(cell)
            _log.info("[%d/%d] %s", self._done, self._done + len(self._due), cell.label)
            return
        fitted = cell.store.fitted(cell.record)
        is_refit = cell.context.fresh or cell.undeclared
        with suppress(OSError):
            if fitted is not None and fitted.error is not None:
                error = f"fitted, but not scored: {failure.message}"
                cell.store.write(fitted.model_copy(update={"error": error}))
            elif fitted is None or (is_refit and fitted.finished < self._began):
                cell.store.write(cell.record.model_copy(update={"error": failure.message}))
