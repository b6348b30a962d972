"""A table or Label Studio's JSON as plain records: a row or an annotation, with its fields."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from benchmark._annotate.exchange.image_names import is_address
from benchmark._common import read_text, reading
from benchmark.datasets import NoHeaderError, Sheet, column_key, is_missing, read_sheet, token


@dataclass(frozen=True)
class Record:
    place: str
    fields: dict[str, str]
    """What may be answers."""
    data: dict[str, str] = field(default_factory=dict)
    """What came with a task, and is no answer whatever it is called."""
    is_annotated: bool = True


class _Result(BaseModel):
    from_name: str = ""
    type: str = ""
    value: dict[str, Any] = {}


class _Annotation(BaseModel):
    result: list[_Result] = []
    completed_by: Any = None
    was_cancelled: bool = False


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def annotator_name(user: Any) -> str:
    """Label Studio's user is a record, or a number that a spreadsheet may have made 1.0."""
    name = str((user.get("email") or user.get("id") if isinstance(user, dict) else user) or "")
    return "" if is_missing(name) else token(name) if token(name).isdigit() else name


def _text(value: Any) -> str:
    """Several choices are joined, and then refused as no value of the concept."""
    choices = value.get("choices", [json.dumps(value)]) if isinstance(value, dict) else [value]
    return " and ".join(str(choice) for choice in choices if choice is not None)


def _flat(place: str, fields: dict[str, str], is_task: bool) -> Record:
    """A flat export lists a task's own data beside the answers, also where nobody answered."""
    cells = {column_key(name): cell for name, cell in fields.items()}
    is_task = "id" in cells and (is_task or any(map(is_address, cells.values())))
    is_signed = any(not is_missing(cells.get(key, "")) for key in ("annotator", "annotation id"))
    if is_task and not is_signed:
        return Record(place, {}, fields, is_annotated=False)
    return Record(place, fields)


def _of_task(record: dict[str, Any], place: str) -> Iterator[Record]:
    if "annotations" not in record and not isinstance(record.get("data"), dict):
        fields = {name: _text(value) for name, value in record.items()}
        if "annotator" in record:
            fields["annotator"] = annotator_name(record["annotator"])
        yield _flat(place, fields, is_task=True)
        return
    task = _Task.model_validate(record)
    data = {name: _text(value) for name, value in task.data.items()}
    annotations = [each for each in task.annotations if not each.was_cancelled]
    if not annotations:
        yield Record(place, {}, data, is_annotated=False)
    for annotation in annotations:
        user = {"annotator": annotator_name(annotation.completed_by)}
        for result in annotation.result:
            yield Record(place, {result.from_name or result.type: _text(result.value)} | user, data)


def _sheet(path: Path) -> Sheet:
    try:
        return read_sheet(path, ["image"])
    except NoHeaderError:  # A Label Studio project names its picture field as it likes.
        return read_sheet(path, [])


def read_records(path: Path) -> list[Record]:
    if path.suffix.lower() != ".json":
        sheet = _sheet(path)
        rows = zip(*map(sheet.column, sheet.header), strict=True)
        are_tasks = "annotation_id" in sheet or "lead_time" in sheet
        return [
            _flat(f"line {line}", dict(zip(sheet.header, row, strict=True)), are_tasks)
            for line, row in zip(sheet.lines, rows, strict=True)
        ]
    with reading(path, "export it from Label Studio as JSON or JSON-MIN"):
        content = json.loads(read_text(path))
        tasks = TypeAdapter(list[dict[str, Any]]).validate_python(
            [content] if isinstance(content, dict) else content
        )
        return [
            record
            for number, task in enumerate(tasks, start=1)
            for record in _of_task(task, f"task {task.get('id', number)}")
        ]
