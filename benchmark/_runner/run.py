"""A whole run: plan it, choose among sweeps, run what is missing, and write the report."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from benchmark._common import InputError
from benchmark._results import CellStore, Scorer, output_folder, refuse_foreign_files
from benchmark._runner.execution.executors import Executor, make_executor
from benchmark._runner.execution.worker import Failure
from benchmark._runner.options import Options
from benchmark._runner.planning.plan import Plan, Planner
from benchmark._runner.planning.selection import TUNING_FOLDER
from benchmark._runner.preview import show_preview, wants_preview
from benchmark._runner.progress import Progress
from benchmark.leaderboard import REPORT_FILES

_log = logging.getLogger("benchmark")


@dataclass(frozen=True)
class Outcome:
    failures: list[Failure]
    leaderboard: str


def _select(plan: Plan, executor: Executor, options: Options, scorer: Scorer) -> list[Failure]:
    """Run the sweeps on the validation split, and add the chosen settings' cells to the plan."""
    folder = options.out / TUNING_FOLDER
    with output_folder(folder, REPORT_FILES):
        tuning = Progress(executor, Plan(), folder, None)
        tuning.add([trial for selection in plan.selections for trial in selection.trials])
        tuning.run()
        tuning.score_others(scorer)
        tuning.report(figures=False)
    for selection in plan.selections:
        try:
            chosen = selection.choose()
        except InputError as error:
            _log.error("%s", error)
            plan.broken.append(str(error))
        else:
            _log.info("%s", chosen[0].record.notes[-1])
            plan.cells += chosen
    return tuning.failures


def _record_failed_imports(plan: Plan, options: Options) -> None:
    for record in plan.built_ins:
        store = CellStore(options.out / "cells" / f"not-imported_{record.row_hash[:16]}")
        if record.error is None:
            store.remove()
        else:
            store.write(record)


def execute(options: Options, show_first: Callable[[str], None] | None = None) -> Outcome:
    """Run what is missing from `options.out`. `show_first` gets the first interim tables."""
    refuse_foreign_files(options.out, REPORT_FILES)
    with closing(make_executor(options)) as executor:
        planner = Planner(options, executor.precision)
        names, plan = planner.dataset_names, planner.plan
        # Reading and checking large datasets takes minutes, which a first table need not wait for.
        early = 1 if show_first and wants_preview(options) else len(names)
        planner.add_datasets(names[:early])
        planner.check_settings()
        if not names[early:]:
            planner.finish()
        with output_folder(options.out, REPORT_FILES):
            progress = Progress(executor, plan, options.out, show_first)
            progress.tell_health()
            if show_first and names[early:]:
                show_preview(options, executor, show_first)
                planner.add_datasets(names[early:])
                planner.finish()
                progress.tell_health()
            for message in plan.broken:
                _log.error("%s", message)
            _record_failed_imports(plan, options)
            failures = _select(plan, executor, options, planner.scorer) if plan.selections else []
            progress.add(plan.cells)
            progress.run()
            progress.score_others(planner.scorer)
            leaderboard = progress.report(figures=options.figures, pictures=options.pictures)
    return Outcome([*failures, *progress.failures, *map(Failure, plan.broken)], leaderboard)
