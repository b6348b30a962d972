"""What a run would do, told without running or downloading anything."""

from contextlib import suppress

from benchmark._backbones import Runtime, is_downloaded
from benchmark._common import InputError
from benchmark._plugins import ENCODERS
from benchmark._results import Record
from benchmark._runner.execution.executors import this_machine
from benchmark._runner.execution.schedule import Machine, Schedule
from benchmark._runner.execution.tasks import Cell
from benchmark._runner.options import Options
from benchmark._runner.planning.estimate import (
    Estimate,
    free_bytes,
    gigabytes,
    matrix_rate,
    shortages,
)
from benchmark._runner.planning.plan import MISSING, Planner
from benchmark.leaderboard import pipe_table

_UNITS = (("days", 86_400), ("hours", 3_600), ("min", 60), ("s", 1))


def _method(record: Record) -> str:
    settings = ", ".join(f"{key}={value}" for key, value in record.changed.items())
    return f"{record.method} ({settings})" if settings else record.method


def _duration(seconds: float) -> str:
    unit, length = next(each for each in _UNITS if seconds >= 2 * each[1] or each == _UNITS[-1])
    return f"{max(seconds / length, 1):,.0f} {unit}"


def _machine(options: Options) -> tuple[Machine, str, str]:
    """Also its precision, and a remark. A run may be planned here for devices elsewhere."""
    if options.executor == "local":
        with suppress(InputError):
            return *this_machine(options), ""
    on_cpu = options.model_copy(update={"devices": ("cpu",)})
    return *this_machine(on_cpu), ", since the run's devices are not here"


def _estimates(cells: list[Cell], options: Options, machine: Machine, precision: str) -> list[str]:
    estimate = Estimate.of(cells)
    workers = Schedule(machine, 1 if options.jobs == 0 else options.jobs, options.threads).workers
    rate = matrix_rate(Runtime(machine.devices[0], precision))
    models, fitting = estimate.seconds(machine, workers, rate)
    whole = max(models, fitting) if machine.gpus else models + fitting
    disk = estimate.disk()
    return [
        f"  Time: {_duration(whole)}; pretrained models take {_duration(models)}, and fitting and "
        f"scoring {_duration(fitting)}",
        f"  Memory: {gigabytes(estimate.memory(workers))} in {workers} workers, of "
        f"{gigabytes(machine.free_memory)} free",
        *(
            f"  Disk: {gigabytes(size)} in {folder}, of {gigabytes(free_bytes(folder))} free"
            for folder, size in disk.items()
        ),
        *(f"  It would be refused: {each}" for each in shortages(disk)),
    ]


def describe_run(options: Options) -> str:
    machine, precision, remark = _machine(options)
    planner = Planner(options, precision, dry=True)
    planner.add_datasets(planner.dataset_names)
    planner.check_settings()
    plan = planner.finish()
    trials = [trial for selection in plan.selections for trial in selection.trials]
    records = [cell.record for cell in (*trials, *plan.cells)]
    rows = [
        [r.title, _method(r), r.backbone, r.supervision, str(options.seeds)]
        for r in records
        if not r.seed
    ]
    waiting = sum(record.dataset.variant == MISSING for record in records)
    lines = [
        pipe_table(["Dataset", "Method", "Backbone", "Supervision", "Seeds"], rows),
        f"\n{len(records)} cells, of which {waiting} wait for their dataset.",
    ]
    if plan.selections:
        lines.append(f"Then {len(plan.selections) * options.seeds} cells with the chosen settings.")
    if due := [
        cell
        for cell in (*trials, *plan.cells)
        if not cell.is_finished(cell.earlier_fit(cell.store.stored()))
    ]:
        hardware = ", ".join([f"{machine.cores} cores", *machine.devices[: machine.gpus]])
        lines.append(f"\nRoughly, for the {len(due)} unfinished cells on {hardware}{remark}:")
        lines += _estimates(due, options, machine, precision)
    else:
        lines.append("\nNothing is left to run: no time, memory or disk is needed.")
    lines.append("\nModels:")
    for name in dict.fromkeys(model["name"] for r in records for model in r.models.values()):
        present = ENCODERS.knows(name) or is_downloaded(name)
        lines.append(f"  {name}: {'on this machine' if present else 'to download'}")
    if missing := plan.skipped + plan.broken:
        lines += ["\nMissing or skipped:", *(f"  {reason}" for reason in missing)]
    return "\n".join(lines)
