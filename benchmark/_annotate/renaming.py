"""Renaming or merging a concept or a value, in `concepts.txt` and in the answers."""

from dataclasses import dataclass
from pathlib import Path

from benchmark._answers import Answers, Renamed
from benchmark._common import InputError, suggestion
from benchmark.datasets import Concept, counted, fold, plan_restatement, token


@dataclass(frozen=True)
class _Change:
    event: Renamed
    is_listed: bool
    """Whether the dataset's files still have the old name."""
    concept: Concept | None = None
    """What they should list in its place. None for a concept that is merged into another."""


def _of_concept(answers: Answers, old: str, new: str) -> _Change:
    listed = {fold(name): answers.concept(name) for name in answers.column_of if name != old}
    target = listed.get(fold(new))
    if old not in answers.column_of:
        if target is None:
            raise InputError(f"there is no concept {new!r}; {suggestion(new, answers.column_of)}")
        return _Change(Renamed(concept=old, to=target.name), is_listed=False)
    own = answers.concept(old)
    if target is None:
        return _Change(Renamed(concept=old, to=new), True, Concept(new, own.values, own.prompts))
    if lacking := [value for value in own.values if token(value) not in map(token, target.values)]:
        raise InputError(f"{target.name!r} has no value {lacking[0]!r}; rename or add that first")
    return _Change(Renamed(concept=old, to=target.name), is_listed=True)


def _of_value(answers: Answers, concept: Concept, old: str, new: str) -> _Change:
    others = {token(value): value for value in concept.values if token(value) != token(old)}
    event = Renamed(concept=concept.name, value=old, to=others.get(token(new), new))
    if len(others) == len(concept.values):
        if not _count(answers, event):
            raise InputError(f"{concept.name!r} has no value {old!r}, and no answer gives it")
        if token(new) not in others:
            raise InputError(f"{new!r} is none of {', '.join(concept.values)}")
        return _Change(event, is_listed=False)
    values = dict.fromkeys(
        value if token(value) in others else event.to for value in concept.values
    )
    if len(values) < 2:
        raise InputError(f"{concept.name!r} would have one value; delete the concept instead")
    return _Change(event, True, Concept.categorical(concept.name, tuple(values)))


def _count(answers: Answers, event: Renamed) -> int:
    tally = answers.journal.tally
    return sum(
        event.value is None or token(answer.value or "") == token(event.value)
        for pair in tally.history
        if pair[1] == event.concept
        for answer in tally.standing(pair)
    )


def _change(answers: Answers, old: str, new: str) -> _Change:
    stored = [concept for _, concept in answers.journal.answers]
    names = {fold(name): name for name in (*answers.column_of, *stored)}
    if not new:
        raise InputError("the new name is empty")
    if fold(old) in names:
        return _of_concept(answers, names[fold(old)], new)
    # A concept's name or a value may hold = too.
    for place in (place for place, mark in enumerate(old) if mark == "="):
        if (name := names.get(fold(old[:place]))) in answers.column_of:
            value = new.removeprefix(old[: place + 1]).strip()
            return _of_value(answers, answers.concept(name), old[place + 1 :].strip(), value)
    hint = suggestion(old.partition("=")[0], names.values())
    raise InputError(f"give a concept, or CONCEPT=VALUE; {hint}")


def rename(dataset: Path, answers: Answers, old: str, new: str) -> str:
    """`old` is CONCEPT or CONCEPT=VALUE. A `new` that exists already takes it in."""
    with answers.journal.writing():
        try:
            change = _change(answers, old.strip(), new.strip())
        except InputError as error:
            raise InputError(f"--rename {old}: {error}") from error
        event = change.event
        restate = None
        if change.is_listed:
            restate = plan_restatement(dataset, event.concept, change.concept)
        count = _count(answers, event)
        # The answers go first: after a kill in between, the same command finishes the job.
        answers.journal.append(event)
        place = f"{restate()} and " if restate else ""
    former = event.value or event.concept
    return f"{former!r} is {event.to!r} now, in {place}{counted(count, 'answer')}."
