"""Which of the remaining columns are concepts, and what is unclear in their cells."""

import re
from collections.abc import Mapping

from benchmark.datasets._names import counted
from benchmark.datasets._table.cell_doubts import concept_doubts, label_doubts, vague_words
from benchmark.datasets._table.cells import MAX_CATEGORIES, NO, token
from benchmark.datasets._table.description import CONCEPT, LEFT_OUT, ConceptEntry
from benchmark.datasets._table.evidence import Evidence
from benchmark.datasets._table.proposal import Doubt, role_setting
from benchmark.datasets._table.sheet import column_key
from benchmark.datasets._table.table_roles import LABEL_NAME, MOST_NUMBERS_AS_VALUES, TableRoles

_FOLD_NAME = re.compile(r"(k ?|cv |strat )fold")
_EXCLUSION = re.compile(
    r"(do not|don.?t) (consider|use|include).*|(to )?(exclude|ignore|skip|discard|reject|delete)"
    r"(d|ed|ped)?( this)?( image| row)?|unusable|is duplicate"
)


def _repeats_label(table: TableRoles, column: Evidence) -> bool:
    """As `class_name` does beside `label`, or a column for each class."""
    if not (name := table.holder("label")):
        return False
    label = table.evidence(name)
    is_named = LABEL_NAME.fullmatch(column.key) and column.settles(label)
    is_one_hot = column.is_binary and label.words <= table.header_words
    return bool(is_named or (is_one_hot and token(column.name) in label.words)) and label.settles(
        column
    )


def _ask_measurement(table: TableRoles, column: Evidence) -> None:
    key = table.given.recoding_key(column.name, "thresholds")
    text = f"{column.name!r} holds {len(column.words):,} different numbers. If it is no concept"
    cut = {key: [column.median()]}
    table.proposal.ask_role(column.name, Doubt(text, role_setting(column.name, LEFT_OUT), cut))


def _ask_exclusion(table: TableRoles, column: Evidence) -> None:
    key = table.given.recoding_key(column.name, "leave_out")
    marked = sorted(cell for cell in column.known if token(cell) not in NO | {"-1"}) or ["1"]
    text = f"{column.name!r} is named like a flag for bad rows. To do without them"
    doubt = Doubt(text, {key: marked}, role_setting(column.name, CONCEPT))
    table.proposal.ask_role(column.name, doubt)


def propose_concept(table: TableRoles, column: Evidence) -> None:
    recoding = table.given.recoding(column.name)
    is_recoded = recoding.values or recoding.tags or recoding.thresholds
    count = len(column.words)
    if is_recoded:
        table.proposal.assign(column.name, CONCEPT, "dataset.toml recodes it")
    elif recoding.leave_out and (count < 2 or column.is_binary):
        table.proposal.assign(column.name, LEFT_OUT, "it only says which rows to leave out")
    elif reason := column.bookkeeping():
        table.leave_out(column.name, reason)
    elif _FOLD_NAME.fullmatch(column.key) and column.is_numbers and count > 2:
        table.leave_out(column.name, "it numbers folds")
    elif column.words and _repeats_label(table, column):
        table.leave_out(column.name, "it repeats the label")
    elif column.names_splits:
        table.leave_out(column.name, "it is a further split")
    elif column.is_named_as_id and not column.is_binary:
        table.leave_out(column.name, "it is named as an id")
    elif (column.is_binary or count == 1) and _EXCLUSION.fullmatch(column.key):
        _ask_exclusion(table, column)
    elif column.tag_separators:
        table.proposal.assign(column.name, CONCEPT, "its cells hold tags")
    elif reason := column.scattered():
        table.leave_out(column.name, reason)
    elif column.is_numbers and count > MOST_NUMBERS_AS_VALUES:
        _ask_measurement(table, column)
    elif count > MAX_CATEGORIES:
        text = (
            f"{column.name!r} has {count:,} different values, over the limit of "
            f"{MAX_CATEGORIES} for a concept. If it is none"
        )
        other = role_setting(column.name, "group")
        doubt = Doubt(text, role_setting(column.name, LEFT_OUT), other)
        table.proposal.ask_role(column.name, doubt)
    else:
        held = "yes and no" if column.is_binary else counted(count, "value")
        table.proposal.assign(column.name, CONCEPT, f"it holds {held}")


def ask_about_cells(table: TableRoles, listed: Mapping[str, ConceptEntry]) -> None:
    open_columns = []
    label = table.holder("label")
    if label and not (table.given.classes or table.given.recoding(label).values):
        open_columns.append(table.evidence(label))
        table.proposal.doubts += label_doubts(table.evidence(label), table.given)
    values = {column_key(e.column or name): e.values for name, e in listed.items()}
    columns = [
        table.evidence(n) for n in table.sheet.header if table.proposal.role_of(n) == CONCEPT
    ]
    for column in columns:
        recoding = table.given.recoding(column.name)
        own = values.get(column_key(column.name)) or recoding.values or recoding.ranges
        others = [other for other in columns if other is not column]
        table.proposal.doubts += concept_doubts(column, own, others, table.proposal)
        open_columns += [] if own else [column]
    table.proposal.doubts += vague_words(open_columns, table.given)
