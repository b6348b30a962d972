"""Names that say what a row ran with, and that no two rows of a table share."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from benchmark._results import Record
from benchmark.methods import Role

_HASH_LENGTH = 7
OTHER_INPUTS = "other inputs"
NEW = "new"


@dataclass(frozen=True)
class RowName:
    base: str
    """The method, as in `Record.method`."""
    settings: str
    """Those that differ from the defaults, as `key=value, key=value`."""
    models: str
    """All of the row's models, the backbone first."""
    marks: tuple[str, ...] = ()

    @cached_property
    def method(self) -> str:
        details = ", ".join(filter(None, [self.settings, *self.marks]))
        return f"{self.base} ({details})" if details else self.base

    def __str__(self) -> str:
        return f"{self.method}, {self.models}"


def _shared_start(first: str, second: str) -> int:
    """How many characters the two begin with alike."""
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def settings_text(settings: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return ", ".join(f"{key}={text(value)}" for key, value in sorted(settings.items()))


def _changed(record: Record, setups: Sequence[Record]) -> Mapping[str, Any]:
    """What differs from the defaults, or from a row of the same name that had other defaults."""

    def name(of: Record) -> tuple[object, ...]:
        return of.method, of.changed, _models(of).keys(), of.is_published

    twins = [each.config for each in setups if name(each) == name(record)]
    differing = {k: v for k, v in record.config.items() if any(t.get(k, v) != v for t in twins)}
    return record.changed | differing


def _models(record: Record) -> dict[str, str]:
    """Each model's revision by its name, the backbone first."""
    named = {str(model["name"]): str(model.get("revision", "")) for model in record.models.values()}
    return {record.backbone: ""} | named


def _last_part(model: str) -> str:
    return model.replace("\\", "/").rstrip("/").rpartition("/")[2] or model


def _models_text(record: Record, setups: Sequence[Record]) -> str:
    in_use = {pair for other in setups for pair in _models(other).items()}
    parts = []
    for model, revision in _models(record).items():
        namesakes = {name for name, _ in in_use if _last_part(name) == _last_part(model)}
        text = _last_part(model) if len(namesakes) == 1 else model
        revisions = sorted(each for name, each in in_use if name == model and each)
        if revision and len(revisions) > 1:
            text += "@" + revision[: _shared_start(revisions[0], revisions[-1]) + _HASH_LENGTH]
        parts.append(text)
    return " + ".join(parts)


def _schedule(record: Record) -> str:
    budgets = [str(step.budget) for step in record.steps]
    return "budgets " + "/".join(budgets) if budgets else "failed"


def _detector_settings(record: Record) -> str:
    detector = record.models.get("detector", {})
    own = {key: value for key, value in detector.items() if key not in ("name", "revision")}
    return settings_text({f"detector {key}": value for key, value in own.items() if value})


_TIE_BREAKERS: tuple[Callable[[Record], str], ...] = (
    lambda record: record.precision,
    _detector_settings,
    lambda record: f"expert error {record.intervention_error or 'not simulated'}",
    _schedule,
    lambda record: f"setup {record.setup_hash[:_HASH_LENGTH]}",
)
"""What is added to the names of rows that would otherwise be equal, until they differ."""


def _usual_inputs(setups: Sequence[Record]) -> str:
    """The hash of the published rows' data, or else of the most rows', or else of the oldest's."""
    published = [record for record in setups if record.is_published]
    by_age = sorted(published or setups, key=lambda record: record.finished)
    counts = Counter(record.dataset.data_hash for record in by_age)
    return max(counts, key=counts.__getitem__, default="")


def name_rows(setups: Sequence[Record]) -> list[RowName]:
    """A name for each setup on one dataset, given a record of each."""
    usual = _usual_inputs(setups)
    has_published = any(record.is_published for record in setups)
    names = []
    for record in setups:
        marks = [NEW] * (has_published and not record.is_published)
        marks += [OTHER_INPUTS] * (record.dataset.data_hash != usual)
        marks += [f"chosen on validation {record.selected_on}"] if record.selected_on else []
        marks += ["self-reported"] * record.self_reported + ["outdated"] * record.is_outdated
        marks += ["given the subgroups"] * (record.role == Role.GIVEN_GROUPS)
        settings = settings_text(_changed(record, setups))
        names.append(RowName(record.method, settings, _models_text(record, setups), tuple(marks)))
    for describe in _TIE_BREAKERS:
        descriptions = [describe(record) for record in setups]
        kinds = Counter(name for name, _ in set(zip(names, descriptions, strict=True)))
        names = [
            replace(name, marks=(*name.marks, description)) if kinds[name] > 1 else name
            for name, description in zip(names, descriptions, strict=True)
        ]
    return names


def shortened(names: Iterable[str], width: int) -> dict[str, str]:
    """Each name in about `width` characters, cut so that names that differ still do."""
    distinct = list(dict.fromkeys(names))
    half, third = width // 2, width // 3
    short = {
        name: name if len(name) <= width else f"{name[:half]}…{name[1 - half :]}"
        for name in distinct
    }
    cut_alike = Counter(short.values())
    for name in [name for name in distinct if cut_alike[short[name]] > 1]:
        parting = max(_shared_start(name, other) for other in distinct if other != name)
        start = max(third, parting - third // 2)
        short[name] = f"{name[:third]}…{name[start : start + third]}…{name[-third:]}"
    still_alike = Counter(short.values())
    return {
        name: text if still_alike[text] == 1 else f"{text} [{number}]"
        for number, (name, text) in enumerate(short.items(), 1)
    }
