"""In one folder a name means one thing: one set-up of a row, one dataset, plugin, model or file."""

from collections.abc import Hashable, Sequence

from benchmark._common import digest
from benchmark._protocol import InterventionPlan
from benchmark._results.records import Record

Meanings = dict[Hashable, object]


def _row_name(record: Record) -> str:
    """All that the tables tell rows apart by."""
    models = [(role, model["name"]) for role, model in sorted(record.models.items())]
    detector = record.models.get("detector", {})
    budgets = record.protocol.wanted(record.dataset.sizes["train"])
    return digest(
        (record.title, record.method, record.backbone, models, record.precision),
        [detector.get(key) for key in ("size", "images", "class_concepts")],
        (record.changed, record.selected_on, record.self_reported),
        record.intervention_error or InterventionPlan.error_rate,
        [step.budget for step in record.steps] if record.self_reported else budgets,
    )


def meanings(*records: Record) -> Meanings:
    """What each name stands for in these records. A later one overrules an earlier."""
    found: Meanings = {}
    for record in records:
        data = record.dataset
        found[data.name, data.variant] = data.data_hash, data.split_hash, data.dci_depth
        if data.scoring_hash:
            found["scoring", data.name, data.variant] = data.scoring_hash
        found |= dict.fromkeys(
            filter(None, [_row_name(record), record.row_hash]), record.setup_hash
        )
        found.update(record.sources.items())
        for model in record.models.values():
            version = model.get("revision"), model.get("whole_picture")
            found["model", data.name, data.variant, model["name"]] = version
    return found


def is_outdated(record: Record, current: Meanings) -> bool:
    return any(current.get(name, own) != own for name, own in meanings(record).items())


def marked_if_outdated(records: Sequence[Record]) -> list[Record]:
    """For a folder that holds several meanings of a name. The last to have finished is current."""
    current = meanings(*sorted((r for r in records if r.steps), key=lambda r: r.finished))
    return [
        r.model_copy(update={"is_outdated": True}) if r.steps and is_outdated(r, current) else r
        for r in records
    ]
