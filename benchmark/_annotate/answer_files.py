"""Answers that were given elsewhere, as they stand in a table or in Label Studio's JSON."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from benchmark._common import InputError, read_text, reading
from benchmark.datasets import Sheet, fold, is_missing, read_sheet, token

# What Label Studio's flat exports hold besides the labels.
_BOOKKEEPING = frozenset(
    {"image", "id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
)


@dataclass(frozen=True)
class GivenAnswer:
    """One answer in the file's own words."""

    place: str
    image: str
    concept: str
    answer: str
    annotator: str


@dataclass
class AnswerFile:
    entries: list[GivenAnswer] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    """How often each field that is no concept was met."""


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


def concept_key(name: str) -> str:
    """Label Studio's field names have underscores for spaces."""
    return fold(name.replace("_", " "))


def read_answers(path: Path, concepts: Collection[str]) -> AnswerFile:
    """`concepts` are the dataset's, as `concept_key` gives them."""
    found = AnswerFile()
    if path.suffix.lower() == ".json":
        entries = _of_json(path)
    else:
        sheet = read_sheet(path, ["image"])
        if "concept" in sheet and "concept" not in concepts:
            return AnswerFile(list(_of_rows(sheet)))
        entries = list(_of_columns(sheet))
    for entry in entries:
        if concept_key(entry.concept) in concepts:
            found.entries.append(entry)
        elif entry.answer and fold(entry.concept) not in _BOOKKEEPING:
            found.passed_over[entry.concept] += 1
    if not found.entries:
        raise InputError(
            f"{path}: has no answers; it needs the columns image, concept and answer, or a column "
            "or Label Studio field that is named as a concept"
        )
    return found


def _annotators(sheet: Sheet) -> list[str]:
    cells = sheet.column("annotator") if "annotator" in sheet else [""] * len(sheet)
    return [_name(cell) for cell in cells]


def _of_rows(sheet: Sheet) -> Iterator[GivenAnswer]:
    columns = *map(sheet.column, ("image", "concept", "answer")), _annotators(sheet)
    for line, *cells in zip(sheet.lines, *columns, strict=True):
        yield GivenAnswer(f"line {line}", *cells)


def _of_columns(sheet: Sheet) -> Iterator[GivenAnswer]:
    rows = list(zip(sheet.lines, sheet.column("image"), _annotators(sheet), strict=True))
    for name in sheet.header:
        for (line, image, annotator), cell in zip(rows, sheet.column(name), strict=True):
            yield GivenAnswer(f"line {line}", image, name, cell, annotator)


def _of_json(path: Path) -> list[GivenAnswer]:
    with reading(path, "export it from Label Studio as JSON or JSON-MIN"):
        records = TypeAdapter(list[dict[str, Any]]).validate_python(json.loads(read_text(path)))
        entries: list[GivenAnswer] = []
        for number, record in enumerate(records, start=1):
            read = _of_task if "annotations" in record else _of_flat_task
            entries += read(record, f"task {record.get('id', number)}")
        return entries


def _image_of(data: dict[str, Any]) -> str:
    """The field `image`, or else the task's only one."""
    if "image" not in data and len(data) != 1:
        raise ValueError("a task has no field `image`")
    return str(data.get("image", next(iter(data.values()))))


def _name(user: Any) -> str:
    """Label Studio's user is a record, or a number that a spreadsheet may have made 1.0."""
    name = str((user.get("email") or user.get("id") if isinstance(user, dict) else user) or "")
    return "" if is_missing(name) else token(name) if token(name).isdigit() else name


def _choice(value: Any) -> str:
    """Several choices are joined, and then refused as no value of the concept."""
    choices = value.get("choices", [json.dumps(value)]) if isinstance(value, dict) else [value]
    return " and ".join(str(choice) for choice in choices if choice is not None)


def _of_task(record: dict[str, Any], place: str) -> Iterator[GivenAnswer]:
    task = _Task.model_validate(record)
    for annotation in task.annotations:
        for result in () if annotation.was_cancelled else annotation.result:
            name = result.from_name or result.type
            user = _name(annotation.completed_by)
            yield GivenAnswer(place, _image_of(task.data), name, _choice(result.value), user)


def _of_flat_task(record: dict[str, Any], place: str) -> Iterator[GivenAnswer]:
    for name, value in record.items():
        yield GivenAnswer(
            place, _image_of(record), name, _choice(value), _name(record.get("annotator"))
        )
