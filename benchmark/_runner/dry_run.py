"""What a run would do, told without running or downloading anything."""

from benchmark._plugins import ENCODERS
from benchmark._runner.options import Options
from benchmark._runner.plan import MISSING, make_plan
from benchmark.leaderboard import pipe_table
from benchmark.methods import is_downloaded


def describe_run(options: Options) -> str:
    plan = make_plan(options, options.precision, dry=True)
    records = [cell.record for cell in plan.cells]
    rows = [
        [r.title, r.method, r.backbone, r.supervision, str(options.seeds)]
        for r in records
        if not r.seed
    ]
    waiting = sum(record.dataset.variant == MISSING for record in records)
    lines = [
        pipe_table(["Dataset", "Method", "Backbone", "Supervision", "Seeds"], rows),
        f"\n{len(records)} cells, of which {waiting} wait for their dataset.",
        "\nModels:",
    ]
    for name in dict.fromkeys(model["name"] for r in records for model in r.models.values()):
        present = ENCODERS.knows(name) or is_downloaded(name)
        lines.append(f"  {name}: {'on this machine' if present else 'to download'}")
    if missing := plan.skipped + plan.broken:
        lines += ["\nMissing or skipped:", *(f"  {reason}" for reason in missing)]
    return "\n".join(lines)
