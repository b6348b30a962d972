"""Finding the columns that say which rows belong together: the split and the group."""

import re

from benchmark.datasets._names import counted, listing
from benchmark.datasets._splits import SPLITS
from benchmark.datasets._table.description import CONCEPT, LEFT_OUT
from benchmark.datasets._table.evidence import FEWEST_GROUPS, Evidence
from benchmark.datasets._table.fixed_columns import group_names
from benchmark.datasets._table.proposal import Doubt, role_setting
from benchmark.datasets._table.split_names import likely_splits, split_in
from benchmark.datasets._table.table_roles import MOST_NUMBERS_AS_VALUES, TableRoles

# These names only raise a question.
_SPLIT_NAME = re.compile(r"(data ?)?(set|subset|partition|split)( \w+)?")
_SPLIT_FLAG = re.compile(r"(is |in )?(train|training|val|valid|validation|test)( set| image| img)?")
_FEWEST_NAMED_GROUPS = 4


def _ask_coded_split(table: TableRoles) -> None:
    for column in table.free():
        settings = role_setting(column.name, "split")
        is_named = _SPLIT_NAME.fullmatch(column.key) and len(column.words) > 1
        is_spelt = {"train", "test"} <= set(map(split_in, column.known))
        if (is_named or is_spelt) and len(column.words) <= len(SPLITS):
            key = table.given.recoding_key(column.name, "merge")
            settings[key] = likely_splits(column.known)
        elif is_named and column.is_codes and not table.holder("fold"):
            settings = role_setting(column.name, "fold")
        elif not (column.is_binary and _SPLIT_FLAG.fullmatch(column.key)):
            continue
        text = f"{column.name!r} looks like a split. If it is one"
        otherwise = role_setting(column.name, CONCEPT)
        table.proposal.ask_role(column.name, Doubt(text, settings, otherwise, is_likely=False))


def propose_split(table: TableRoles) -> None:
    named = [c for c in table.free() if c.names_splits]
    if len(named) == 1:
        table.proposal.assign(named[0].name, "split", "its values are the names of splits")
    elif named:
        text = f"{listing([c.name for c in named])} each hold a split. For the first"
        doubt = Doubt(text, role_setting(named[0].name, "split"), is_likely=False)
        table.proposal.ask_role(named[0].name, doubt)
    else:
        _ask_coded_split(table)


def _may_be_group(column: Evidence, label: Evidence | None) -> bool:
    if column.is_binary or column.bookkeeping() or not 1 < len(column.words) < column.rows:
        return False
    if label is None:
        return column.is_named_as_id
    if column.is_named_as_id:
        return not (column.settles(label) and label.settles(column))
    if len(column.words) < max(FEWEST_GROUPS, 2 * len(label.words)) or column.tag_separators:
        return False
    is_constant = column.rows - len(column.words) >= FEWEST_GROUPS and column.settles(label)
    if column.is_numbers:
        return column.is_codes and is_constant
    many = len(column.words) > MOST_NUMBERS_AS_VALUES
    return (column.is_codes and (is_constant or many)) or (is_constant and many)


def _take_as_group(table: TableRoles, name: str, reason: str) -> None:
    table.proposal.assign(name, "group", reason)
    table.proposal.notes.append(f"the column {name!r} is taken as the group: {reason}")


def _group_within_split(table: TableRoles, column: Evidence, split: Evidence) -> None:
    if column.is_named_as_id and not column.settles(split):
        reason = "it looks like a group, but has values in more than one split, which may leak"
        table.leave_out(column.name, reason)
    elif column.settles(split) and len(column.words) >= FEWEST_GROUPS and not table.holder("group"):
        _take_as_group(table, column.name, "each of its values keeps to one split")


def propose_group(table: TableRoles) -> None:
    label = table.evidence(name) if (name := table.holder("label")) else None
    found = [c for c in table.free() if _may_be_group(c, label)]
    found.sort(key=lambda column: len(column.words))
    if split := table.holder("split"):
        for column in found:
            _group_within_split(table, column, table.evidence(split))
    elif found:
        # The coarsest keeps the others together too, as a patient does their lesions.
        column = found[0]
        is_id = column.is_named_as_id or (column.is_codes and not column.is_numbers)
        is_clear = is_id and len(column.words) >= FEWEST_GROUPS
        is_constant = label is not None and column.settles(label)
        if is_clear and is_constant and all(c.settles(column) for c in found):
            reason = f"the label is constant within each of its {len(column.words):,} values"
            _take_as_group(table, column.name, reason)
        else:
            text = (
                f"{column.name!r} has {len(column.words):,} values that repeat, as patients' "
                "ids do. To keep the rows of each in one split"
            )
            other = role_setting(column.name, LEFT_OUT if is_id else CONCEPT)
            doubt = Doubt(text, role_setting(column.name, "group"), other)
            table.proposal.ask_role(column.name, doubt)


def ask_if_too_few_groups(table: TableRoles, column: Evidence) -> None:
    names = group_names(column.column, table.given.missing)
    groups = len(set(names) - {""}) + names.count("")
    if groups < min(_FEWEST_NAMED_GROUPS, len(table.sheet) // 2) and not table.given.columns.group:
        text = (
            f"{column.name!r} has {counted(groups, 'value')}, too few to split by. "
            "If it names no patients or sources to keep together"
        )
        other = role_setting(column.name, CONCEPT)
        table.proposal.doubts.append(
            Doubt(text, role_setting(column.name, LEFT_OUT), other, is_likely=False)
        )
