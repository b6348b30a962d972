"""The benchmark's commands. Each takes its flags as keywords and returns the exit code."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmark._cli.reporting import for_terminal
from benchmark._cli.settings import method_tables, setting_value, sweep_values
from benchmark._common import InputError, write_text


def _run(
    *, dry_run: bool = False, settings: Sequence[str] = (), sweep: Sequence[str] = (), **given: Any
) -> int:
    from benchmark._runner import experiment_options

    if settings:
        given["settings"] = method_tables("--set", settings, setting_value)
    if sweep:
        given["sweep"] = method_tables("--sweep", sweep, sweep_values)
    options = experiment_options(**given)
    if dry_run:
        from benchmark._runner import describe_run

        print(describe_run(options))
        return 0
    from benchmark._runner import execute

    outcome = execute(
        options, lambda text: print(f"So far:\n\n{for_terminal(text)}", file=sys.stderr)
    )
    print(for_terminal(outcome.leaderboard))
    print(f"The whole report: {options.out / 'index.html'}", file=sys.stderr)
    if any(failure.bad_input for failure in outcome.failures):
        return 2
    return 1 if outcome.failures else 0


def _list() -> int:
    from benchmark._inputs import PRESETS
    from benchmark._plugins import ACQUISITIONS, DATASETS, ENCODERS, METHODS, METRICS
    from benchmark.metrics import BUILT_IN

    kinds = DATASETS, METHODS, ACQUISITIONS, ENCODERS
    for kind in (*kinds, METRICS):
        names = [metric.name for metric in BUILT_IN] if kind is METRICS else []
        names += [
            e.name if e.is_built_in else f"{e.name} (from {e.source})"
            for e in kind.entries.values()
        ]
        if names:
            print(f"{kind.kind}s:", *names, sep="\n  ")
    for name, preset in PRESETS.items():
        roles = ("image_text", "self_supervised", "cnn", "detector")
        print(
            f"preset {name}:", *(f"{r.replace('_', '-')}: {preset[r]}" for r in roles), sep="\n  "
        )
    return 0


def _check_plugin(plugin: str, **places: Any) -> int:
    from benchmark._plugins import Entry, PluginError, check_plugin
    from benchmark._runner import DatasetRef, resolve_options

    def not_offered(name: str, check: str, reason: str) -> None:
        print(f"--   {name}: {check}: not offered ({reason})")

    def load_dataset(entry: Entry) -> Any:
        return DatasetRef(entry, options.data_dir / entry.name, options.cache_dir).load()

    options, failed = resolve_options(**places), False
    try:
        for name, check, failure in check_plugin(plugin, not_offered, load_dataset):
            print(f"FAIL {name}: {check}: {failure}" if failure else f"ok   {name}: {check}")
            failed |= failure is not None
    except PluginError as error:
        print(f"FAIL {error}")
        return 1
    return int(failed)


def _check_dataset(datasets: Sequence[str], **places: Any) -> int:
    from benchmark._runner import find_dataset, resolve_options
    from benchmark.datasets import check_health

    options, reports = resolve_options(**places), []
    for name in datasets:
        reports.append(check_health(find_dataset(name, options).load(), options.cache_dir))
        print(reports[-1])
    for report in reports:
        report.raise_if_refused()
    return 0


def _score(
    file: Path,
    dataset: str,
    *,
    template: bool = False,
    values: str = "probabilities",
    name: str | None = None,
    backbone: str = "unstated",
    supervision: Any = None,
    budget: int | None = None,
    seed: int = 0,
    **places: Any,
) -> int:
    from benchmark._results import output_folder
    from benchmark._runner import (
        add_self_reported,
        find_dataset,
        prediction_template,
        read_predictions,
        resolve_options,
    )
    from benchmark.leaderboard import REPORT_FILES, report

    options = resolve_options(**places)
    loaded = find_dataset(dataset, options).load()
    if not len(loaded.rows("test")):
        raise InputError(f"{dataset}: has no test split to score on")
    if template:
        if file.exists():
            raise InputError(f"{file}: exists already; name a new file for the template")
        write_text(file, prediction_template(loaded))
        return 0
    # Without a statement of its labels, a row stays outside the ranking.
    supervision = supervision or {None: "full", 0: "none"}.get(budget, "budget")
    if budget is None:
        budget = len(loaded.rows("train")) if supervision == "full" else 0
    if budget > (train := len(loaded.rows("train"))):
        raise InputError(f"--budget {budget}: counts images, and {dataset} has {train} to train on")
    if budget < 0 or (budget == 0) != (supervision == "none"):
        raise InputError(f"--supervision {supervision} does not go with --budget {budget}")
    arrays = read_predictions(file, loaded, values == "probabilities")
    with output_folder(options.out, REPORT_FILES):
        add_self_reported(
            options.out,
            loaded,
            arrays,
            method=name or file.stem,
            backbone=backbone,
            supervision=supervision,
            budget=budget,
            seed=seed,
        )
        print(for_terminal(report([options.out], options.out)))
    return 0


COMMANDS: dict[str, Callable[..., int]] = {
    "run": _run,
    "list": _list,
    "check-dataset": _check_dataset,
    "check-plugin": _check_plugin,
    "score": _score,
}
