"""Which of a file's fields name the picture and the person, and which hold people's answers."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmark._annotate.exchange.records import Record, annotator_name, read_records
from benchmark._common import InputError
from benchmark.datasets import PICTURE_HASH, PROBABILITY, SOURCE, column_key, counted, fold, listing

# What Label Studio's flat exports and our own hold besides the answers.
_BOOKKEEPING = frozenset(
    {"id", "annotation id", "created at", "updated at", "lead time", "choices", "picture hash"}
)
_OF_LABEL_TABLES = frozenset({"label", "split", "group"})
_PEOPLE = frozenset(
    {"rater", "reader", "grader", "labeller", "labeler", "coder", "observer", "expert", "reviewer"}
    | {"user", "person", "annotated by", "rated by", "answered by", "completed by"}
)


@dataclass(frozen=True)
class GivenAnswer:
    """One answer in the file's own words."""

    place: str
    image: str
    picture_hash: str
    concept: str
    answer: str
    annotator: str
    is_exported: bool
    """Whether it stands in a file that `annotate` wrote, and so in a view of an earlier moment."""
    was_answered: bool
    """Whether that file gave it as a person's answer, and not as a question."""


class AnswerFile:
    """`concepts` are the dataset's, as `column_key` gives them."""

    def __init__(
        self, path: Path, concepts: Collection[str], is_picture: Callable[[str], bool]
    ) -> None:
        self._path = path
        self._concepts = concepts
        records = read_records(path)
        self._records = [record for record in records if record.is_annotated]
        self._names = {column_key(n): n for record in self._records for n in record.fields}
        self._not_people = Counter[str]()
        self._passed_over = dict[str, None]()
        self.entries: list[GivenAnswer] = []
        self.notes: list[str] = []
        if unannotated := len(records) - len(self._records):
            self.notes.append(f"Skipped {counted(unannotated, 'task')} that nobody annotated.")
        if self._records:
            self._image = self._image_field(is_picture)
            self._annotator = self._annotator_field()
            self.entries = [entry for record in self._records for entry in self._entries(record)]
        self.notes += [
            f"{name!r} is no concept, and was passed over." for name in self._passed_over
        ]
        self.notes += [
            f"Passed over {counted(count, 'value')} whose source is {source!r}. To make one your "
            "answer, set its source to person."
            for source, count in self._not_people.items()
        ]
        if not (self.entries or self._not_people or unannotated):
            raise InputError(
                f"{path}: has no answers; it needs the columns image, concept and answer, or a "
                "column or Label Studio field that is named as a concept"
            )

    def _image_field(self, is_picture: Callable[[str], bool]) -> str:
        """`image`, or else the one field that names pictures. Each task may have its own."""
        cells = [cell for r in self._records for cell in (r.data or r.fields).items()]
        if named := [name for name, _ in cells if column_key(name) == "image"]:
            return named[0]
        others = _BOOKKEEPING | _PEOPLE | {"annotator", *self._concepts}
        found = {n for n, cell in cells if column_key(n) not in others and is_picture(cell)}
        if len(found) != 1:
            held = f"{listing(sorted(found))} each name" if found else "no other names"
            raise InputError(
                f"{self._path}: no field is called 'image', and {held} pictures of the dataset; "
                "call the right one 'image'"
            )
        return found.pop()

    def _annotator_field(self) -> str:
        if "annotator" in self._names:
            return self._names["annotator"]
        keys = self._names.keys() - set(self._concepts)
        found = [
            self._names[k] for k in keys if k.removesuffix(" id").removesuffix(" name") in _PEOPLE
        ]
        if len(found) > 1:
            raise InputError(
                f"{self._path}: {listing(sorted(found))} may each say who answered; call the "
                "right one 'annotator'"
            )
        return found[0] if found else ""

    def _cell(self, record: Record, name: str) -> str:
        return record.fields.get(self._names.get(column_key(name), ""), "")

    def _entries(self, record: Record) -> Iterator[GivenAnswer]:
        data = record.data or record.fields
        image = next(iter(data.values())) if len(data) == 1 else data.get(self._image, "")
        for concept, answer in self._answers(record):
            yield GivenAnswer(
                place=record.place,
                image=image,
                picture_hash=fold(self._cell(record, PICTURE_HASH) or data.get(PICTURE_HASH, "")),
                concept=concept,
                answer=answer,
                annotator=annotator_name(record.fields.get(self._annotator)),
                is_exported=column_key(PICTURE_HASH) in self._names or self._is_label_table,
                was_answered=bool(self._cell(record, SOURCE + concept)),
            )

    @cached_property
    def _is_label_table(self) -> bool:
        return any(key.startswith((SOURCE, PROBABILITY)) for key in self._names)

    def _answers(self, record: Record) -> Iterator[tuple[str, str]]:
        is_a_row_each = "concept" in self._names and "concept" not in self._concepts
        if is_a_row_each:
            if "answer" not in self._names:
                raise InputError(f"{self._path}: has the column concept, but none called answer")
            yield self._cell(record, "concept"), self._cell(record, "answer")
        for name, cell in record.fields.items():
            key = column_key(name)
            if self._is_label_table:
                if key in _OF_LABEL_TABLES or key.startswith((SOURCE, PROBABILITY)):
                    continue
                key = key.removeprefix("value:")
            if name in (self._image, self._annotator):
                continue
            if key in self._concepts and not is_a_row_each:
                if (source := self._source(record, key)) == "person":
                    yield key, cell
                elif cell:
                    self._not_people[source] += 1
            elif cell and key not in _BOOKKEEPING | {"concept", "answer"}:
                self._passed_over[name] = None

    def _source(self, record: Record, concept: str) -> str:
        """A value with the model's probability beside it must say that it is a person's."""
        if SOURCE + concept in self._names:
            # A cell that was exported blank has no source, so whoever filled it is a person.
            return fold(self._cell(record, SOURCE + concept)) or "person"
        return "not given" if self._is_label_table else "person"
