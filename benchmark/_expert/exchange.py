"""The rounds without a browser: questions out as CSV, and answers back in."""

from pathlib import Path

from benchmark._common import InputError, raise_problems, spreadsheet, suggestion, write_text
from benchmark._expert.journal import Answered, Pair
from benchmark._expert.project import Project
from benchmark._expert.rounds import open_questions, plan_round, unanswered
from benchmark.datasets import UNKNOWN, fold, read_sheet, value_index

_CANNOT_TELL = ("?", "can't tell", "can\N{RIGHT SINGLE QUOTATION MARK}t tell", "cant tell")


def export_questions(project: Project, path: Path, audit_share: float) -> int:
    """Write the open questions, starting a round if there are none. Returns how many."""
    if path.exists():
        raise InputError(f"{path}: exists already, and may hold answers; name a new file")
    if not any(open_questions(project)):
        asked = plan_round(project, project.fit(project.labels()), audit_share)
        if asked.questions:
            project.journal.append(asked)
    concepts = project.dataset.schema.concepts
    rows = [
        [question.image, name, "", " / ".join([*concepts[project.column_of[name]].values, "?"])]
        for question in open_questions(project)
        for name in unanswered(project, question)
    ]
    if rows:
        write_text(
            path, "\N{BOM}" + spreadsheet([["image", "concept", "answer", "choices"], *rows])
        )
    return len(rows)


def import_answers(project: Project, path: Path) -> int:
    """Take all of a file's answers, or none if any is wrong. Returns how many were new."""
    sheet = read_sheet(path, ["image", "concept", "answer"])
    concepts = {fold(concept.name): concept for concept in project.dataset.schema.concepts}
    answers: dict[Pair, str | None] = {}
    problems = []
    columns = map(sheet.column, ("image", "concept", "answer"))
    for line, cell, name, answer in zip(sheet.lines, *columns, strict=True):
        image, concept = cell.replace("\\", "/"), concepts.get(fold(name))
        if not answer:
            continue
        if image not in project.row_of:
            problems.append(f"line {line}: the dataset has no image {image!r}")
        elif concept is None:
            problems.append(f"line {line}: no concept {name!r}; {suggestion(name, concepts)}")
        elif (index := value_index(concept, answer, _CANNOT_TELL)) is None:
            problems.append(f"line {line}: {answer!r} is none of {', '.join(concept.values)} or ?")
        else:
            value = None if index == UNKNOWN else concept.values[index]
            if answers.setdefault((image, concept.name), value) != value:
                problems.append(f"line {line}: an earlier line answers this differently; keep one")
    raise_problems(path, problems)
    new = [
        (*pair, value)
        for pair, value in answers.items()
        if project.journal.answers.get(pair, "") != value
    ]
    if new:
        project.journal.append(Answered(answers=new))
    return len(new)
