"""The benchmark's commands. Each takes its flags as keywords and returns the exit code."""

import math
import re
import sys
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmark._common import InputError, read_toml, write_text
from benchmark._inputs import PRESETS
from benchmark._plugins import ACQUISITIONS, DATASETS, ENCODERS, METHODS, METRICS, PluginError
from benchmark._runner import resolve_options


def _value(text: str) -> Any:
    """A TOML value, or else the bare text. `none` clears a setting."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return None if text.lower() == "none" else text


def _method_settings(file: Path | None, assignments: Sequence[str]) -> dict[str, dict[str, Any]]:
    tables = read_toml(file) if file else {}
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(f"{file}: {name!r} is outside a table; put it under [METHOD]")
    for assignment in assignments:
        if not (parts := re.fullmatch(r"([^=]+)\.(\w+)=(.*)", assignment)):
            raise InputError(f"--set {assignment}: write METHOD.KEY=VALUE, as in lp-budget.c=10")
        tables.setdefault(parts[1], {})[parts[2]] = _value(parts[3])
    return tables


def _for_terminal(markdown: str) -> str:
    return re.sub(r"\\([^\w\s]|_)", r"\1", markdown)


def _run(
    *, dry_run: bool = False, config: Path | None = None, settings: Sequence[str] = (), **given: Any
) -> int:
    options = resolve_options(config=_method_settings(config, settings), **given)
    if dry_run:
        from benchmark._runner import describe_run

        print(describe_run(options))
        return 0
    from benchmark._runner import execute

    outcome = execute(
        options, lambda text: print(f"So far:\n\n{_for_terminal(text)}", file=sys.stderr)
    )
    print(_for_terminal(outcome.leaderboard))
    print(f"The whole report: {options.out / 'index.html'}", file=sys.stderr)
    if any(failure.bad_input for failure in outcome.failures):
        return 2
    return 1 if outcome.failures else 0


def _list() -> int:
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


def _add_metrics(runs: Sequence[Path], metrics: Sequence[str], costly: str) -> None:
    from benchmark._common import exclusive
    from benchmark._results import CellStore, Record, Scorer, read_stored, record_paths

    scorer = Scorer(tuple(e for name in metrics for e in METRICS.resolve_all(name)), costly)
    for run in filter(Path.is_dir, runs):
        with exclusive(run):
            for path in record_paths(run):
                if not scorer.is_complete(record := read_stored(path, Record)):
                    CellStore(path.parent).rescore(record, scorer)


def _report(
    runs: Sequence[Path],
    *,
    out: Path | None = None,
    metrics: Sequence[str] = (),
    costly_metrics: str | None = None,
    snapshot: Path | None = None,
    figures: bool = True,
) -> int:
    from benchmark._results import read_records
    from benchmark.leaderboard import report, snapshot_json

    if metrics or costly_metrics:
        _add_metrics(runs, metrics, costly_metrics or "last")
    if snapshot:
        write_text(snapshot, snapshot_json(read_records(runs)))
    else:
        print(_for_terminal(report(runs, out or runs[0], figures=figures)))
    return 0


def _compare(old: Path, new: Path, floor: float | None = None) -> int:
    from benchmark._results import read_records
    from benchmark.leaderboard import FLOOR, compare

    if floor is not None and not 0 <= floor < math.inf:
        raise InputError(f"--floor {floor}: give a number from 0 up")
    comparison = compare(
        read_records([old]), read_records([new]), FLOOR if floor is None else floor
    )
    print(comparison.as_markdown())
    return 0 if comparison.passed else 1


def _check_plugin(plugin: str) -> int:
    from benchmark._plugins import check_plugin

    failed = False
    try:
        for name, check, failure in check_plugin(plugin):
            print(f"FAIL {name}: {check}: {failure}" if failure else f"ok   {name}: {check}")
            failed |= failure is not None
    except PluginError as error:
        print(f"FAIL {error}")
        return 1
    return int(failed)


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
    from benchmark._common import exclusive
    from benchmark._runner import (
        add_self_reported,
        find_dataset,
        prediction_template,
        read_predictions,
    )
    from benchmark.leaderboard import report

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
    if budget < 0 or (budget == 0) != (supervision == "none"):
        raise InputError(f"--supervision {supervision} does not go with --budget {budget}")
    arrays = read_predictions(file, loaded, values == "probabilities")
    with exclusive(options.out):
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
        print(_for_terminal(report([options.out], options.out)))
    return 0


COMMANDS: dict[str, Callable[..., int]] = {
    "run": _run,
    "list": _list,
    "report": _report,
    "compare": _compare,
    "check-plugin": _check_plugin,
    "score": _score,
}
