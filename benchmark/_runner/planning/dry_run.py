"""What a run would do, told without running or downloading anything."""

from benchmark._backbones import is_downloaded
from benchmark._plugins import ENCODERS
from benchmark._results import Record
from benchmark._runner.options import Options
from benchmark._runner.planning.plan import MISSING, Planner
from benchmark.leaderboard import pipe_table


def _method(record: Record) -> str:
    settings = ", ".join(f"{key}={value}" for key, value in record.changed.items())
    return f"{record.method} ({settings})" if settings else record.method


def describe_run(options: Options) -> str:
    planner = Planner(options, options.precision, dry=True)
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
    lines.append("\nModels:")
    for name in dict.fromkeys(model["name"] for r in records for model in r.models.values()):
        present = ENCODERS.knows(name) or is_downloaded(name)
        lines.append(f"  {name}: {'on this machine' if present else 'to download'}")
    if missing := plan.skipped + plan.broken:
        lines += ["\nMissing or skipped:", *(f"  {reason}" for reason in missing)]
    return "\n".join(lines)
