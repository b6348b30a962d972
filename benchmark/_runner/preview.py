"""A first table for `--all`, from a few cheap methods on a few pictures, whose encoding is kept."""

import shutil
from collections.abc import Callable

from benchmark._results import record_paths
from benchmark._runner.execution.executors import Executor
from benchmark._runner.options import Options, resolve_options
from benchmark._runner.planning.plan import Planner
from benchmark._runner.progress import Progress
from benchmark.leaderboard import report

_PICTURES = 200


def wants_preview(options: Options) -> bool:
    """Only a whole run into a new folder would otherwise be silent for minutes."""
    whole = options.all and not (
        options.quick or options.suite or options.datasets or options.methods
    )
    long = options.preset == "light" and (options.max_images or 2 * _PICTURES) >= 2 * _PICTURES
    return whole and long and not record_paths(options.out)


def show_preview(options: Options, executor: Executor, show: Callable[[str], None]) -> None:
    """Its cells are no part of the results, and the first real report replaces its own."""
    small = resolve_options(
        quick=True,
        backbones=(*options.backbones, options.self_supervised)[0],
        max_images=_PICTURES,
        rounds=1,
        costly_metrics="never",
        batch_size=options.batch_size,
        cache_dir=options.cache_dir,
        out=options.out / ".preview",
    )
    planner = Planner(small, executor.precision)
    planner.add_datasets(planner.dataset_names)
    try:
        progress = Progress(executor, planner.plan, small.out, None)
        progress.add(planner.plan.cells)
        progress.run()
        # What failed here fails again in the run itself, which reports it.
        if record_paths(small.out) and not progress.failures:
            show(report([small.out], options.out, figures=False))
    finally:
        shutil.rmtree(small.out, ignore_errors=True)
