"""`concepts.txt` as people type it: a concept per line, a category as `name: value, value`."""

import re
from pathlib import Path

from benchmark._common import raise_problems, read_text
from benchmark.datasets._names import trim
from benchmark.datasets._table.cells import MAX_CATEGORIES, token
from benchmark.datasets._table.description import ConceptEntry
from benchmark.datasets._table.sheet import column_key

_BULLET = re.compile(r"^([-*•–]|\d{1,3}[.)])\s+")
_COMMENT = re.compile(r"(^|\s+)#(\s.*)?$|^#.*")
# One colon, since CUB's names have two. The full-width one is what CJK keyboards type.
_NAME_AND_VALUES = re.compile(r"(?P<name>.+?)\s*((?<!:):(?!:)|[\uff1a=\t])\s*(?P<values>.*)")
_BRACKETED = re.compile(r"(?P<name>.+?)\s*[(\[](?P<values>.*[,;|].*)[)\]]")
_SEPARATORS = (r"[,;\uff0c\u3001|\t]", r"/", r"\s+or\s+")
_HEADINGS = frozenset({"concept", "concepts", "concept list", "my concepts", "attributes"})


def _unquoted(text: str) -> str:
    text = text.strip()
    quoted = len(text) > 1 and text[0] + text[-1] in ('""', "''", "“”", "[]", "{}", "()")
    return text[1:-1].strip() if quoted else text


def _values(listed: str) -> tuple[str, ...]:
    """Split at the first kind of separator that occurs, so that "n/a, red" keeps its slash."""
    listed = _unquoted(listed)
    for separator in _SEPARATORS:
        if len(parts := [part for part in re.split(separator, listed) if part.strip()]) > 1:
            *first, last = parts
            ending = re.split(r"(?:^|\s)or\s+", last.strip().removesuffix("."))
            return tuple(_unquoted(value) for value in [*first, *ending] if value.strip())
    return (listed,) if listed else ()


def _parse(line: str) -> tuple[str, tuple[str, ...] | None]:
    """The name, and the values if the line sets out to list some."""
    # A colon and a space end the name, whatever follows.
    name, colon, listed = line.partition(": ")
    if colon:
        return _unquoted(name), _values(listed)
    for form in (_NAME_AND_VALUES, _BRACKETED):
        if (parts := form.fullmatch(line)) and len(values := _values(parts["values"])) != 1:
            return _unquoted(parts["name"]), values
    return line, None


def read_concept_list(path: Path, notes: list[str]) -> dict[str, ConceptEntry]:
    entries: dict[str, ConceptEntry] = {}
    first_line: dict[str, int] = {}
    problems = []
    for number, typed in enumerate(read_text(path).splitlines(), start=1):
        line = _BULLET.sub("", _COMMENT.sub("", trim(typed).replace("\xa0", " ")))
        line = _unquoted(line.rstrip(",; \t"))
        if not line.strip("-=_*"):
            continue
        name, values = _parse(line)
        place = f"line {number}"
        if not entries and not values and column_key(name) in _HEADINGS:
            notes.append(f"{path.name}, {place}: {line!r} is taken for a heading, not a concept")
        elif values is not None and not 2 <= len(values) <= MAX_CATEGORIES:
            problems.append(
                f"{place}: {name!r} needs 2 to {MAX_CATEGORIES} values on its line, and has "
                f"{len(values)}; write `name: value, value`, or the name alone for yes or no"
            )
        elif values and len(set(map(token, values))) < len(values):
            problems.append(f"{place}: {name!r} lists a value twice; keep one")
        elif (first := first_line.setdefault(column_key(name), number)) == number:
            entries[name] = ConceptEntry(values=values)
            if values is None and re.search("[,;]", name):
                notes.append(
                    f"{path.name}, {place}: {name!r} is read as one yes/no concept; "
                    "give each concept a line, or write `name: value, value`"
                )
        elif any(
            column_key(n) == column_key(name) and e.values != values for n, e in entries.items()
        ):
            problems.append(f"{place}: {name!r} is on line {first} too, with other values")
        else:
            notes.append(f"{path.name}, {place}: {name!r} is on line {first} too, and counts once")
    raise_problems(path, problems)
    return entries
