"""Proposing a role for every column that the description leaves open."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmark._common import InputError
from benchmark.datasets._names import counted, listing
from benchmark.datasets._splits import SPLITS
from benchmark.datasets._table.cell_doubts import concept_doubts, label_doubts, vague_words
from benchmark.datasets._table.cells import MAX_CATEGORIES, NO, token
from benchmark.datasets._table.description import CONCEPT, LEFT_OUT, ConceptEntry
from benchmark.datasets._table.evidence import FEWEST_GROUPS, Evidence
from benchmark.datasets._table.fixed_columns import group_names
from benchmark.datasets._table.picture_columns import PictureFinder
from benchmark.datasets._table.proposal import Doubt, Key, Proposal, role_setting
from benchmark.datasets._table.sheet import Sheet, column_key
from benchmark.datasets._table.split_names import likely_splits, split_in

# A name alone decides nothing here: it raises a question, or orders the answers offered.
_LABEL_NAME = re.compile(r"labels?|class(ification| name| id)?|category|target|y|dx|diagnosis")
_SPLIT_NAME = re.compile(r"(data ?)?(set|subset|partition|split)( \w+)?")
_FOLD_NAME = re.compile(r"(k ?|cv |strat )fold")
_SPLIT_FLAG = re.compile(r"(is |in )?(train|training|val|valid|validation|test)( set| image| img)?")
_EXCLUSION = re.compile(
    r"(do not|don.?t) (consider|use|include).*|(to )?(exclude|ignore|skip|discard|reject|delete)"
    r"(d|ed|ped)?( this)?( image| row)?|unusable|is duplicate"
)
_FEWEST_NAMED_GROUPS = 4
_MOST_NUMBERS_AS_VALUES = 20


class _Roles:
    def __init__(self, sheet: Sheet, proposal: Proposal) -> None:
        self.sheet = sheet
        self.proposal = proposal
        self.given = proposal.given
        self._header_words = set(map(token, sheet.header))
        self._seen: dict[str, Evidence] = {}

    def evidence(self, name: str) -> Evidence:
        if (key := column_key(name)) not in self._seen:
            spelt = self.sheet.spelling(name)
            self._seen[key] = Evidence(spelt, self.sheet.coded(name), self.given.missing)
        return self._seen[key]

    def free(self) -> list[Evidence]:
        return [self.evidence(n) for n in self.sheet.header if not self.proposal.role_of(n)]

    def holder(self, role: str) -> str | None:
        return next((n for n in self.sheet.header if self.proposal.role_of(n) == role), None)

    def declared(self) -> None:
        single = [(name, role) for role, name in self.given.columns.model_dump().items() if name]
        # `concepts` and `columns` overrule `roles`, so that one line can amend a written proposal.
        shared = self.given.roles.items()
        if self.given.entries is not None:
            shared = {name: role for name, role in shared if role != CONCEPT}.items()
        for name, role in (*shared, *single):
            self.proposal.assign(self.sheet.spelling(name), role, "dataset.toml says so")

    def by_name(self, *roles: str) -> None:
        for role in roles:
            is_open = role in self.sheet and not (self.proposal.role_of(role) or self.holder(role))
            # Skin may have a "fold".
            if is_open and not (role == "fold" and self.evidence(role).is_binary):
                self.proposal.assign(self.sheet.spelling(role), role, "it has that name")

    def image(self, finder: PictureFinder | None) -> None:
        if name := self.holder("image"):
            is_open = finder and "images" not in self.given.model_fields_set
            patterns = {name: finder.pattern(self.sheet.column(name))} if finder and is_open else {}
        else:
            distinct = [c for c in self.free() if len(c.words) == len(self.sheet)]
            found = {c.name: finder and finder.pattern(c.column.cells()) for c in distinct}
            patterns = {name: pattern for name, pattern in found.items() if pattern}
            if len(patterns) == 1:
                self.proposal.assign(min(patterns), "image", "its cells name the pictures")
            else:
                self._ask_image(list(patterns or found))
        for pattern in patterns.values():
            if pattern not in (None, "{}") and len(patterns) == 1:
                self.proposal.choose(("images",), pattern, "the pictures lie there")

    def _ask_image(self, names: list[str]) -> None:
        if not names:
            raise InputError(
                f"{self.sheet.path}: no column is called 'image', and none of "
                f"{listing(self.sheet.header, 10)} differs in every row; add one"
            )
        text = f"no column is called 'image'; {listing(names, 10)} may be it. If it is {names[0]!r}"
        self.proposal.ask_role(names[0], Doubt(text, role_setting(names[0], "image")))

    def ask_label(self) -> None:
        columns = [c for c in self.free() if 1 < len(c.words) < c.rows and not c.names_splits]
        if not columns:
            raise InputError(f"{self.sheet.path}: no column is called 'label'; add one")
        flags = [c for c in columns if c.words == {"0", "1"} and c.rows == len(self.sheet)]
        if len(flags) > 1 and (np.sum([c.codes for c in flags], axis=0) == 1).all():
            names = [c.name for c in flags]
            text = f"each row has a 1 in exactly one of {listing(names)}. If these are the classes"
            self.proposal.doubts.append(Doubt(text, {("one_hot",): names}))
            for name in names:
                self.proposal.record(name, "undecided", "")
            return
        columns.sort(key=lambda c: (not _LABEL_NAME.fullmatch(c.key), len(c.words)))
        names = [c.name for c in columns]
        text = f"no column is called 'label'; {listing(names, 8)} may be it. If it is {names[0]!r}"
        doubt = Doubt(text, role_setting(names[0], "label"), is_likely=False)
        self.proposal.ask_role(names[0], doubt)

    def split(self) -> None:
        named = [c for c in self.free() if c.names_splits]
        if len(named) == 1:
            self.proposal.assign(named[0].name, "split", "its values are the names of splits")
        elif named:
            text = f"{listing([c.name for c in named])} each hold a split. For the first"
            doubt = Doubt(text, role_setting(named[0].name, "split"), is_likely=False)
            self.proposal.ask_role(named[0].name, doubt)
        else:
            self._ask_coded_split()

    def _ask_coded_split(self) -> None:
        for column in self.free():
            settings = role_setting(column.name, "split")
            is_named = _SPLIT_NAME.fullmatch(column.key) and len(column.words) > 1
            is_spelt = {"train", "test"} <= set(map(split_in, column.known))
            if (is_named or is_spelt) and len(column.words) <= len(SPLITS):
                key = "recode", self.given.recoded_as(column.name), "merge"
                settings[key] = likely_splits(column.known)
            elif is_named and column.is_codes and not self.holder("fold"):
                settings = role_setting(column.name, "fold")
            elif not (column.is_binary and _SPLIT_FLAG.fullmatch(column.key)):
                continue
            text = f"{column.name!r} looks like a split. If it is one"
            otherwise = role_setting(column.name, CONCEPT)
            self.proposal.ask_role(column.name, Doubt(text, settings, otherwise, is_likely=False))

    def _may_be_group(self, column: Evidence, label: Evidence | None) -> bool:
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
        many = len(column.words) > _MOST_NUMBERS_AS_VALUES
        return (column.is_codes and (is_constant or many)) or (is_constant and many)

    def group(self) -> None:
        label = self.evidence(name) if (name := self.holder("label")) else None
        found = [c for c in self.free() if self._may_be_group(c, label)]
        found.sort(key=lambda column: len(column.words))
        if split := self.holder("split"):
            for column in found:
                self._group_within_split(column, self.evidence(split))
        elif found:
            # The coarsest keeps the others together too, as a patient does their lesions.
            column = found[0]
            is_id = column.is_named_as_id or (column.is_codes and not column.is_numbers)
            is_clear = is_id and len(column.words) >= FEWEST_GROUPS
            is_constant = label is not None and column.settles(label)
            if is_clear and is_constant and all(c.settles(column) for c in found):
                reason = f"the label is constant within each of its {len(column.words):,} values"
                self._take_as_group(column.name, reason)
            else:
                text = (
                    f"{column.name!r} has {len(column.words):,} values that repeat, as patients' "
                    "ids do. To keep the rows of each in one split"
                )
                other = role_setting(column.name, LEFT_OUT if is_id else CONCEPT)
                doubt = Doubt(text, role_setting(column.name, "group"), other)
                self.proposal.ask_role(column.name, doubt)

    def _group_within_split(self, column: Evidence, split: Evidence) -> None:
        if column.is_named_as_id and not column.settles(split):
            reason = "it looks like a group, but has values in more than one split, which may leak"
            self.leave_out(column.name, reason)
        elif (
            column.settles(split)
            and len(column.words) >= FEWEST_GROUPS
            and not self.holder("group")
        ):
            self._take_as_group(column.name, "each of its values keeps to one split")

    def _take_as_group(self, name: str, reason: str) -> None:
        self.proposal.assign(name, "group", reason)
        self.proposal.notes.append(f"the column {name!r} is taken as the group: {reason}")

    def _repeats_label(self, column: Evidence) -> bool:
        """As `class_name` does beside `label`, or a column for each class."""
        if not (name := self.holder("label")):
            return False
        label = self.evidence(name)
        is_named = _LABEL_NAME.fullmatch(column.key) and column.settles(label)
        is_one_hot = column.is_binary and label.words <= self._header_words
        return bool(
            is_named or (is_one_hot and token(column.name) in label.words)
        ) and label.settles(column)

    def ask_if_too_few_groups(self, column: Evidence) -> None:
        names = group_names(column.column, self.given.missing)
        groups = len(set(names) - {""}) + names.count("")
        if (
            groups < min(_FEWEST_NAMED_GROUPS, len(self.sheet) // 2)
            and not self.given.columns.group
        ):
            text = (
                f"{column.name!r} has {counted(groups, 'value')}, too few to split by. "
                "If it names no patients or sources to keep together"
            )
            other = role_setting(column.name, CONCEPT)
            self.proposal.doubts.append(
                Doubt(text, role_setting(column.name, LEFT_OUT), other, is_likely=False)
            )

    def leave_out(self, name: str, reason: str) -> None:
        self.proposal.assign(name, LEFT_OUT, reason)
        self.proposal.notes.append(f"the column {name!r} is left out: {reason}")

    def mask(self, column: Evidence) -> None:
        if column.is_file_names and "mask" in column.key:
            concept = column.name.partition(":")[2].strip()
            role = f"mask:{concept}" if concept and column.key.startswith("mask") else "mask"
            self.proposal.assign(column.name, role, "it names the files of masks")

    def _ask_measurement(self, column: Evidence) -> None:
        key: Key = "recode", self.given.recoded_as(column.name), "thresholds"
        text = f"{column.name!r} holds {len(column.words):,} different numbers. If it is no concept"
        cut = {key: [column.median()]}
        self.proposal.ask_role(column.name, Doubt(text, role_setting(column.name, LEFT_OUT), cut))

    def _ask_exclusion(self, column: Evidence) -> None:
        key = "recode", self.given.recoded_as(column.name), "leave_out"
        marked = sorted(cell for cell in column.known if token(cell) not in NO | {"-1"}) or ["1"]
        text = f"{column.name!r} is named like a flag for bad rows. To do without them"
        doubt = Doubt(text, {key: marked}, role_setting(column.name, CONCEPT))
        self.proposal.ask_role(column.name, doubt)

    def concept_or_not(self, column: Evidence) -> None:
        recoding = self.given.recoding(column.name)
        is_recoded = recoding.values or recoding.tags or recoding.thresholds
        count = len(column.words)
        if is_recoded:
            self.proposal.assign(column.name, CONCEPT, "dataset.toml recodes it")
        elif recoding.leave_out and (count < 2 or column.is_binary):
            self.proposal.assign(column.name, LEFT_OUT, "it only says which rows to leave out")
        elif reason := column.bookkeeping():
            self.leave_out(column.name, reason)
        elif _FOLD_NAME.fullmatch(column.key) and column.is_numbers and count > 2:
            self.leave_out(column.name, "it numbers folds")
        elif column.words and self._repeats_label(column):
            self.leave_out(column.name, "it repeats the label")
        elif column.names_splits:
            self.leave_out(column.name, "it is a further split")
        elif column.is_named_as_id and not column.is_binary:
            self.leave_out(column.name, "it is named as an id")
        elif (column.is_binary or count == 1) and _EXCLUSION.fullmatch(column.key):
            self._ask_exclusion(column)
        elif column.tag_separators:
            self.proposal.assign(column.name, CONCEPT, "its cells hold tags")
        elif reason := column.scattered():
            self.leave_out(column.name, reason)
        elif column.is_numbers and count > _MOST_NUMBERS_AS_VALUES:
            self._ask_measurement(column)
        elif count > MAX_CATEGORIES:
            text = (
                f"{column.name!r} has {count:,} different values, over the limit of "
                f"{MAX_CATEGORIES} for a concept. If it is none"
            )
            other = role_setting(column.name, "group")
            doubt = Doubt(text, role_setting(column.name, LEFT_OUT), other)
            self.proposal.ask_role(column.name, doubt)
        else:
            held = "yes and no" if column.is_binary else counted(count, "value")
            self.proposal.assign(column.name, CONCEPT, f"it holds {held}")

    def cells(self, listed: Mapping[str, ConceptEntry]) -> None:
        open_columns = []
        label = self.holder("label")
        if label and not (self.given.classes or self.given.recoding(label).values):
            open_columns.append(self.evidence(label))
            self.proposal.doubts += label_doubts(self.evidence(label), self.given)
        values = {column_key(e.column or name): e.values for name, e in listed.items()}
        columns = [
            self.evidence(n) for n in self.sheet.header if self.proposal.role_of(n) == CONCEPT
        ]
        for column in columns:
            recoding = self.given.recoding(column.name)
            own = values.get(column_key(column.name)) or recoding.values or recoding.ranges
            others = [other for other in columns if other is not column]
            self.proposal.doubts += concept_doubts(column, own, others, self.proposal)
            open_columns += [] if own else [column]
        self.proposal.doubts += vague_words(open_columns, self.given)


def propose_roles(
    sheet: Sheet, proposal: Proposal, listed: Mapping[str, ConceptEntry], pictures: Path | None
) -> None:
    """`listed` are the concepts that the user names, and `pictures` the folder that has any."""
    roles = _Roles(sheet, proposal)
    roles.declared()
    roles.by_name("image", "label", "split", "group")
    for name, entry in listed.items():
        if (column := entry.column or name) in sheet and not proposal.role_of(column):
            proposal.assign(sheet.spelling(column), CONCEPT, "it is listed as one")
    for evidence in roles.free():
        roles.mask(evidence)
    roles.image(PictureFinder(pictures, proposal.given.masks) if pictures else None)
    if not roles.holder("split"):
        roles.split()
    roles.by_name("fold", "subgroup")
    if not roles.holder("label"):
        roles.ask_label()
    if not (group := roles.holder("group")):
        roles.group()
    elif not roles.holder("split"):
        roles.ask_if_too_few_groups(roles.evidence(group))
    if proposal.given.entries is None:
        for evidence in roles.free():
            roles.concept_or_not(evidence)
    elif others := [evidence.name for evidence in roles.free()]:
        proposal.notes.append(f"columns that dataset.toml does not list: {listing(others, 10)}")
        for name in others:
            proposal.assign(name, LEFT_OUT, "dataset.toml does not list it among the concepts")
    roles.cells(listed)
