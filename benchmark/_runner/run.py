"""Carrying out a plan: cheap cells first, each stage once, and a report after every wave."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from benchmark._common import exclusive, write_text
from benchmark._results import (
    RunLog,
    StageTiming,
    read_run_log,
    save_arrays,
    truth_of_test_split,
    truth_path,
)
from benchmark._runner.dataset_ref import describe
from benchmark._runner.executors import Executor, make_executor
from benchmark._runner.options import Options
from benchmark._runner.plan import make_plan
from benchmark._runner.tasks import Cell, Stage
from benchmark._runner.worker import Failure
from benchmark.leaderboard import report
from benchmark.methods import Need

_log = logging.getLogger("benchmark")


@dataclass
class Outcome:
    failures: list[Failure] = field(default_factory=list)
    leaderboard: str = ""


def _waves(cells: list[Cell]) -> Iterator[list[Cell]]:
    """Cells by the dearest thing that they wait for, so that the first table comes early."""
    backbones = list(dict.fromkeys(c.weights.get("backbone") for c in cells if c.stages))

    def cost(cell: Cell) -> int:
        needs = {stage.need for stage in cell.stages}
        if needs & {Need.DETECTIONS, Need.PIXELS}:
            return len(backbones) + (Need.DETECTIONS not in needs)
        return backbones.index(cell.weights.get("backbone")) if needs else 0

    for level in sorted(set(map(cost, cells))):
        yield [cell for cell in cells if cost(cell) == level]


class _Runner:
    def __init__(self, executor: Executor, total: int, earlier: RunLog) -> None:
        self._executor, self._total, self._done = executor, total, 0
        self._stage_outcomes: dict[Stage, StageTiming | Failure] = {}
        self.failures: list[Failure] = []
        self.timings = {
            (stage.dataset, stage.work, stage.model): stage.model_copy(update={"cache_hit": True})
            for stage in earlier.stages
        }

    def _fail(self, task: Cell | Stage, failure: Failure) -> None:
        self.failures.append(failure)
        _log.error("%s failed: %s (see %s)", task.label, failure.message, task.log)
        with suppress(OSError):  # The disk may be what failed, and the message is out already.
            write_text(task.log, f"{failure.message}\n\n{failure.traceback}")

    def _prepare(self, cells: list[Cell]) -> None:
        wanted = dict.fromkeys(stage for cell in cells for stage in cell.stages)
        stages = [stage for stage in wanted if stage not in self._stage_outcomes]
        if stages:
            _log.info("preparing %s", "; ".join(stage.label for stage in stages))
        for stage, outcome in self._executor.run(stages, stages=True):
            self._stage_outcomes[stage] = outcome
            if isinstance(outcome, Failure):
                self._fail(stage, outcome)
            elif outcome.total:
                key = outcome.dataset, outcome.work, outcome.model
                self.timings[key] = outcome if outcome.computed else self.timings.get(key, outcome)

    def run(self, cells: list[Cell]) -> None:
        self._prepare(cells)
        ready = []
        for cell in cells:
            outcomes = (self._stage_outcomes[stage] for stage in cell.stages)
            if blocker := next((each for each in outcomes if isinstance(each, Failure)), None):
                self._finish(cell, blocker)
            else:
                ready.append(cell)
        for cell, outcome in self._executor.run(ready, stages=False):
            if isinstance(outcome, Failure):
                self._fail(cell, outcome)
            self._finish(cell, outcome)

    def _finish(self, cell: Cell, failure: Failure | None) -> None:
        self._done += 1
        if failure is None:
            cell.log.unlink(missing_ok=True)
            _log.info("[%d/%d] %s", self._done, self._total, cell.label)
        elif cell.fresh or cell.store.finished(cell.record) is None:
            with suppress(OSError):
                cell.store.write(cell.record.model_copy(update={"error": failure.message}))


def execute(options: Options, show_early: Callable[[str], None] | None = None) -> Outcome:
    """Run what is missing from `options.out`. `show_early` gets the first interim table."""
    with closing(make_executor(options)) as executor:
        plan = make_plan(options, executor.precision)
        with exclusive(options.out):
            for dataset in plan.datasets:
                save_arrays(
                    truth_path(options.out, describe(dataset)), truth_of_test_split(dataset)
                )
            due, reused = [], []
            for cell in plan.cells:
                stored = None if options.fresh else cell.store.finished(cell.record)
                if (
                    stored is not None
                    and cell.scorer.is_complete(stored)
                    and not cell.scorer.needs_fit(stored)
                ):
                    reused.append(f"{stored.setup_hash}/{stored.seed}")
                else:
                    due.append(cell)
            for message in plan.broken:
                _log.error("%s", message)
            _log.info(
                "%d cells, %d of them already in %s", len(plan.cells), len(reused), options.out
            )
            runner = _Runner(executor, len(due), read_run_log(options.out))
            waves, text = list(_waves(due)) or [[]], ""
            for wave in waves:
                if wave:
                    runner.run(wave)
                log = RunLog(
                    skipped=plan.skipped + plan.broken,
                    stages=list(runner.timings.values()),
                    reused=reused,
                )
                write_text(options.out / "run.json", log.model_dump_json(indent=1))
                last = wave is waves[-1]
                text = report([options.out], options.out, figures=last and options.figures)
                if show_early and wave is waves[0] and not last:
                    show_early(text)
    return Outcome(runner.failures + [Failure(message) for message in plan.broken], text)
