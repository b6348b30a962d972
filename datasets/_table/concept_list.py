"""`concepts.txt` as people type it: a concept per line, a category as `name: value, value`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmark._common import InputError, raise_problems
from benchmark.datasets._names import trim
from benchmark.datasets._table.cells import MAX_CATEGORIES, token
from benchmark.datasets._table.description import ConceptEntry
from benchmark.datasets._table.sheet import column_key

_LONGEST_LINE = 10_000
_MOST_LINES = 20_000
_BULLET = re.compile(r"^([-*•–]|\d{1,3}[.)])\s+")
_COMMENT = re.compile(r"(^|\s+)#(\s.*)?$|^#.*")
# One colon, since CUB's names have two. The full-width one is what CJK keyboards type.
_NAME_AND_VALUES = re.compile(r"(?P<name>.{1,300}?)\s?((?<!:):(?!:)|[\uff1a=\t])\s*(?P<values>.*)")
_BRACKETED = re.compile(r"(?P<name>.{1,300}?)\s?[(\[](?=.*[,;|/])(?P<values>.*)[)\]]")
_SEPARATORS = (r"[,;\uff0c\u3001|\t]", r"/", r"\s+or\s+")
_HEADINGS = frozenset({"concept", "concepts", "concept list", "my concepts", "attributes"})


def _unquoted(text: str) -> str:
    text = text.strip()
    quoted = len(text) > 1 and text[0] + text[-1] in ('""', "''", "“”", "[]", "{}", "()")
    return text[1:-1].strip() if quoted else text


def _last_values(last: str, earlier: list[str]) -> list[str]:
    """As in "green or blue". "black and white" stays whole in quotes, or after "black"."""
    parts = re.split(r"(?:^|\s)(?:or|and)\s", last)
    repeats = set(map(token, parts)) & set(map(token, earlier))
    is_one = _unquoted(last) != last or repeats or any(" and " in value for value in earlier)
    return [last] if is_one and parts[0] else parts


def _values(listed: str) -> tuple[str, ...]:
    """Split at the first kind of separator that occurs, so that "n/a, red" keeps its slash."""
    listed = _unquoted(listed)
    for separator in _SEPARATORS:
        if len(parts := [part for part in re.split(separator, listed) if part.strip()]) > 1:
            *first, last = parts
            ending = _last_values(last.strip().removesuffix("."), first)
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


class _Item(NamedTuple):
    number: int
    depth: int
    text: str


def _items(path: Path, text: str) -> list[_Item]:
    if text.count("\n") > _MOST_LINES:
        raise InputError(f"{path}: more than the limit of {_MOST_LINES:,} lines")
    items = []
    for number, typed in enumerate(text.splitlines(), start=1):
        if len(typed) > _LONGEST_LINE:
            raise InputError(
                f"{path}, line {number}: longer than the limit of {_LONGEST_LINE:,} characters"
            )
        spaced = re.sub(r"\s{2,}", lambda gap: "\t" if "\t" in gap[0] else " ", trim(typed))
        line, bullets = _BULLET.subn("", _COMMENT.sub("", spaced.replace("\xa0", " ")))
        line = _unquoted(line.rstrip(",; \t"))
        # One space is more often a slip than an indent.
        indent = len(typed.expandtabs()) - len(typed.expandtabs().lstrip())
        if line.strip("-=_*"):
            items.append(_Item(number, 2 * (indent // 2) + bullets, line))
    return items


def _concept_lines(
    items: list[_Item], notes: list[str], file: str
) -> Iterator[tuple[_Item, str, tuple[str, ...] | None]]:
    """Each concept's line, name and values. Plain lines indented under a name are its values."""
    position = 0
    while position < len(items):
        item = items[position]
        name, values = _parse(item.text)
        position += 1
        # A bullet alone makes a line part of the one above only if that ends in a colon.
        least = item.depth + (1 if item.text.endswith(":") else 2 - item.depth % 2)
        later = range(position, len(items))
        below = items[position : next((n for n in later if items[n].depth < least), len(items))]
        is_title = position == 1 and column_key(name) in _HEADINGS
        is_section = any(
            _parse(each.text)[1] is not None or each.depth > below[0].depth for each in below
        )
        if not values and (is_title or is_section):
            notes.append(f"{file}, line {item.number}: {item.text!r} is taken for a heading")
        elif below and not values:
            position += len(below)
            yield item, name, tuple(each.text for each in below)
        else:
            yield item, name, values


def read_concept_list(path: Path, text: str, notes: list[str]) -> dict[str, ConceptEntry]:
    entries: dict[str, ConceptEntry] = {}
    first_line: dict[str, int] = {}
    problems = []
    for (number, _, _), name, values in _concept_lines(_items(path, text), notes, path.name):
        place = f"line {number}"
        if values is not None and not 2 <= len(values) <= MAX_CATEGORIES:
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


def with_concept_restated(path: Path, text: str, name: str, line: str | None) -> str:
    """`text` with `line`, or nothing, in place of a concept's lines. Comments stay."""
    items = _items(path, text)
    lines: list[str | None] = list(text.splitlines())
    for item, own, values in _concept_lines(items, [], path.name):
        if own != name:
            continue
        below = 0 if _parse(item.text)[1] else len(values or ())
        for each in items[items.index(item) :][: 1 + below]:
            typed = lines[each.number - 1] or ""
            comment = found[0] if (found := _COMMENT.search(typed)) else ""
            content = typed.lstrip()
            lead = typed[: len(typed) - len(_BULLET.sub("", content))]
            lines[each.number - 1] = lead + line + comment if line else comment.strip() or None
            line = None
    return "".join(f"{each}\n" for each in lines if each is not None)
