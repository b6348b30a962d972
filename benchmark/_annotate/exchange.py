"""The rounds without a browser: questions out as CSV, and answers back in."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from benchmark._annotate.answer_files import GivenAnswer, concept_key, read_answers
from benchmark._annotate.planner import RoundPlanner
from benchmark._annotate.rounds import RoundSettings
from benchmark._answers import Answered, Answers, ImageNames, Pair
from benchmark._common import InputError, raise_problems, spreadsheet, suggestion, write_text
from benchmark._model import Project
from benchmark.datasets import UNKNOWN, Concept, token, value_index

_CANNOT_TELL = frozenset(
    {"?", "can't tell", "can\N{RIGHT SINGLE QUOTATION MARK}t tell", "cant tell", "cannot tell"}
)


def export_questions(project: Project, path: Path, settings: RoundSettings) -> int:
    """Write the open questions, starting a round if there are none. Returns how many."""
    if path.exists():
        raise InputError(f"{path}: exists already, and may hold answers; name a new file")
    RoundPlanner(project).start_round(settings)
    answers = project.answers
    with answers.journal.current():
        pairs = [pair for asked in answers.open_questions() for pair in answers.unanswered(asked)]
    rows = [
        [image, name, "", " / ".join([*answers.concept(name).values, "?"])] for image, name in pairs
    ]
    if rows:
        header = ["image", "concept", "answer", "choices"]
        write_text(path, "\N{BOM}" + spreadsheet([header, *rows]))
    return len(rows)


@dataclass(frozen=True)
class Imported:
    saved: int
    notes: list[str]


def _value(concept: Concept, entry: GivenAnswer, missing: tuple[str, ...]) -> str | None:
    """None for "can't tell", and "" for a word such as NA, which is no answer."""
    index = value_index(concept, entry.answer, [*_CANNOT_TELL, *missing])
    if index is None:
        raise InputError(f"{entry.answer!r} is none of {', '.join(concept.values)} or ?")
    if index != UNKNOWN:
        return concept.values[index]
    return None if token(entry.answer) in _CANNOT_TELL else ""


def import_answers(answers: Answers, path: Path) -> Imported:
    """Take all of a file's answers, or none if any is wrong."""
    concepts = {concept_key(concept.name): concept for concept in answers.table.schema.concepts}
    file = read_answers(path, concepts)
    images = ImageNames(answers.table)
    given: dict[str, dict[Pair, str | None]] = defaultdict(dict)
    problems, missing = [], []
    for entry in (entry for entry in file.entries if entry.answer):
        try:
            image = images.find(entry.image)
            concept = concepts.get(concept_key(entry.concept))
            if concept is None:
                hint = suggestion(entry.concept, answers.column_of)
                raise InputError(f"no concept {entry.concept!r}; {hint}")
            if (value := _value(concept, entry, answers.table.missing)) == "":
                missing.append(entry)
            elif given[entry.annotator].setdefault((image, concept.name), value) != value:
                raise InputError("an earlier entry answers this differently; keep one")
        except InputError as error:
            problems.append(f"{entry.place}: {error}")
    raise_problems(path, list(dict.fromkeys(problems)))
    notes = [f"{name!r} is no concept, and was passed over." for name in file.passed_over]
    if missing:
        notes.append(
            f"{len(missing):,} cells, such as {missing[0].answer!r} on {missing[0].place}, hold no "
            'answer. Those questions stay open; write ? for "can\'t tell".'
        )
    with answers.journal.writing():
        earlier_notes = answers.notes()
        events = [event for name, own in given.items() for event in _events(answers, name, own)]
        answers.journal.append(*events)
        notes += [note for note in answers.notes() if note not in earlier_notes]
    return Imported(sum(len(event.answers) for event in events), notes)


def _events(answers: Answers, annotator: str, given: dict[Pair, str | None]) -> list[Answered]:
    """A named answer is that person's opinion. One without a name corrects what is stored."""
    tally = answers.journal.tally
    new = defaultdict(list)
    for pair, value in given.items():
        if annotator:
            is_new = tally.independent(pair).get(annotator, "") != value
        else:
            is_new = pair in tally.conflicts or tally.values.get(pair, "") != value
        if is_new:
            new[not annotator and pair in tally.values].append((*pair, value))
    return [Answered(answers=own, annotator=annotator, final=final) for final, own in new.items()]
