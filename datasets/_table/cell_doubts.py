"""Cells that have two ordinary meanings, and the recoding that settles each."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from benchmark.datasets._names import listing
from benchmark.datasets._schema import BINARY_VALUES
from benchmark.datasets._table.cells import MAX_CATEGORIES, NO, YES, categories, is_yes_or_no, token
from benchmark.datasets._table.description import LEFT_OUT, Description
from benchmark.datasets._table.evidence import Evidence
from benchmark.datasets._table.proposal import Doubt, Key, Proposal, Settings, role_setting
from benchmark.datasets._table.recoding import NO_TAG, split_tags

_SURVEY_CODE = re.compile(r"9+|88+|77+")
_TICKS = frozenset({"x", "✓", "✔"})
_FEWEST_TICKS = 3


def _as_unknown(column: Evidence, given: Description, words: Sequence[str]) -> Settings:
    earlier = given.recoding(column.name).missing
    return {given.recoding_key(column.name, "missing"): [*earlier, *words]}


def _as_values(column: Evidence, given: Description, values: Sequence[str]) -> Settings:
    return {given.recoding_key(column.name, "values"): list(values)}


def _survey_code(column: Evidence) -> list[str]:
    """The 9 or 99 that questionnaires use for no answer, if it lies far from the other codes."""
    if not (column.words and all(map(str.isdecimal, column.words))):
        return []
    *smaller, largest = sorted(column.words, key=lambda word: (len(word), word))
    is_apart = smaller and float(largest) > 2 * float(smaller[-1])
    return [largest] if is_apart and _SURVEY_CODE.fullmatch(largest) else []


def vague_words(columns: Sequence[Evidence], description: Description) -> Iterator[Doubt]:
    """One question for the whole table. `columns` are those without a list of their values."""
    if holders := [column for column in columns if column.vague]:
        words = sorted({cell for column in holders for cell in column.vague})
        first = holders[0]
        values = list(categories(first.known))
        if separators := description.recoding(first.name).tags or first.tag_separators:
            values = sorted({tag for value in values for tag in split_tags(value, separators)})
        is_short = len(holders) == 1 and len(values) <= MAX_CATEGORIES
        yield Doubt(
            f"{listing(list(map(repr, words)))} in {listing([c.name for c in holders])} would be "
            "read as a value. If it means unknown (list a column's `values` where it does not)",
            {("missing",): [*description.missing, *words]},
            _as_values(first, description, values) if is_short else {},
        )


def _unknown_codes(column: Evidence, description: Description, as_values: Key) -> Iterator[Doubt]:
    values = list(categories(column.known))
    if codes := _survey_code(column):
        yield Doubt(
            f"{column.name!r} holds {codes[0]}, far from its other codes. If that means unknown",
            _as_unknown(column, description, codes),
            {as_values: values} if len(values) <= MAX_CATEGORIES else {},
            is_likely=False,
        )
    elif (
        "NA" in column.counts
        and "NA" not in description.missing
        and not column.is_binary
        and len(values) > 1
        and all(re.fullmatch("[A-Z]{2}", value) for value in values)
    ):
        yield Doubt(
            f"{column.name!r} holds NA among codes of two letters. If it means unknown",
            _as_unknown(column, description, ["NA"]),
            {as_values: [*values, "NA"]},
            is_likely=False,
        )


def label_doubts(label: Evidence, description: Description) -> Iterator[Doubt]:
    yield from _unknown_codes(label, description, ("classes",))
    as_they_are: Settings = {("classes",): list(categories(label.known))}
    if label.is_numbers and label.scattered() and any("." in word for word in label.words):
        text = f"{label.name!r} holds measurements, not classes. To cut them into classes"
        cut = {description.recoding_key(label.name, "thresholds"): [label.median()]}
        yield Doubt(text, cut, is_likely=False)
    elif is_yes_or_no(label.words) and len(label.words) > 2:
        sides = {"yes": sorted(label.words & YES), "no": sorted(label.words & NO)}
        text = f"{label.name!r} spells yes and no in several ways. If these are two classes"
        yield Doubt(text, {description.recoding_key(label.name, "merge"): sides}, as_they_are)
    elif set(label.tag_separators) & set("|;&,"):
        separator = label.tag_separators[0]
        joined = sorted(cell for cell in label.known if separator in cell)
        earlier = description.recoding(label.name).leave_out
        yield Doubt(
            f"{label.name!r} holds several classes in one cell ({listing(joined, 1)}), "
            "and a picture can have only one. To do without those rows",
            {description.recoding_key(label.name, "leave_out"): [*earlier, *joined]},
            as_they_are,
            is_likely=False,
        )


def _minus_one(
    column: Evidence, values: Sequence[str], others: Sequence[Evidence], proposal: Proposal
) -> Iterator[Doubt]:
    """-1 is "no" only in a table that writes no 0, and where no list of values says otherwise."""
    given = proposal.given
    recoding = given.recoding(column.name)
    merge = {new: list(olds) for new, olds in recoding.merge.items()}
    as_no = {given.recoding_key(column.name, "merge"): merge | {"no": [*merge.get("no", []), "-1"]}}
    as_unknown = _as_unknown(column, given, ["-1"])
    if not column.is_signs:
        if not values:
            scale = _as_values(column, given, categories(column.known))
            text = f"{column.name!r} has both 0 and -1. If -1 means unknown"
            yield Doubt(text, as_unknown, scale, is_likely=False)
        return
    has_zeros = any(other.is_binary and other.words & NO for other in others)
    has_ones = any(other.is_signs and len(other.words) > 1 for other in (column, *others))
    if has_ones and not has_zeros and not values:
        for key, value in as_no.items():
            proposal.choose(key, value, "the table writes yes and no as 1 and -1")
    elif column.words != {"-1"} or has_ones:
        text = f'{column.name!r} has -1 and no 0. If -1 means "no"'
        yield Doubt(text, as_no, as_unknown, is_likely=False)


def _blanks(column: Evidence, others: Sequence[Evidence], given: Description) -> Iterator[Doubt]:
    """In a column of ticks or tags, a blank may be a no. Not so in rows that nobody has seen."""
    recoding = given.recoding(column.name)
    is_tags = bool(recoding.tags or column.tag_separators)
    is_ticks = bool(column.words) and column.words <= YES | _TICKS
    blanks = sorted(cell for cell in column.counts if token(cell) in ("", "-"))
    if not (blanks and (is_tags or is_ticks) and column.rows >= _FEWEST_TICKS):
        return
    if is_tags and column.words & {*NO_TAG, "[]"}:
        return
    answered = [other.codes >= 0 for other in others if len(other.words) > 1]
    if answered and not (np.any(answered, axis=0) & (column.codes < 0)).any():
        return
    merge = {new: list(olds) for new, olds in recoding.merge.items()}
    merge |= {"none": blanks} if is_tags else {"yes": sorted(column.known), "no": blanks}
    yield Doubt(
        f'{column.name!r} has blanks, and never says no. If a blank means "no"',
        {given.recoding_key(column.name, "merge"): merge},
        _as_unknown(column, given, blanks),
        is_likely=False,
    )


def _odd_values(column: Evidence, given: Description) -> Iterator[Doubt]:
    words = column.clear_words
    odd = sorted(cell for cell in column.known if token(cell) in words - YES - NO)
    zeros_and_ones = sum(n for cell, n in column.known.items() if token(cell) in ("0", "1"))
    is_mostly_zero_one = {"0", "1"} <= words and 2 * zeros_and_ones > column.rows
    # "no" beside "mild" and "severe" is a grade.
    has_yes = bool(words & {"yes", "true"})
    if odd and (has_yes or (is_mostly_zero_one and not column.is_numbers)):
        yield Doubt(
            f"{column.name!r} mixes yes/no values with {odd[0]!r}. If that is no slip and means "
            "unknown",
            _as_unknown(column, given, odd),
            _as_values(column, given, categories(column.known)),
            is_likely=False,
        )
    elif len(words) == 1 and odd and not (words <= _TICKS and column.rows >= _FEWEST_TICKS):
        yield Doubt(
            f"{column.name!r} has the one value {odd[0]!r}, in any case. If it is no concept",
            role_setting(column.name, LEFT_OUT),
            _as_values(column, given, [odd[0], "other"]),
            is_likely=False,
        )


def concept_doubts(
    column: Evidence, values: Sequence[str], others: Sequence[Evidence], proposal: Proposal
) -> Iterator[Doubt]:
    """`values` are those that the user lists, and `others` the other columns of concepts."""
    given = proposal.given
    recoding = given.recoding(column.name)
    if values and set(map(token, values)) != set(BINARY_VALUES) and not recoding.tags:
        return
    if "-1" in column.words and column.is_binary:
        yield from _minus_one(column, values, others, proposal)
        return
    yield from _blanks(column, others, given)
    if values:
        return
    yield from _unknown_codes(column, given, given.recoding_key(column.name, "values"))
    if recoding.tags:
        return
    if separators := column.tag_separators:
        example = max(sorted(column.known), key=lambda cell: len(split_tags(cell, separators)))
        all_values = categories(column.known)
        yield Doubt(
            f"{column.name!r} holds cells such as {example[:80]!r}. To make each tag a concept",
            {given.recoding_key(column.name, "tags"): separators},
            _as_values(column, given, all_values)
            if len(all_values) <= MAX_CATEGORIES
            else role_setting(column.name, LEFT_OUT),
        )
    else:
        yield from _odd_values(column, given)
