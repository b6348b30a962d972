"""What a column's cells and name show about its purpose."""

import re
import statistics
from collections import Counter
from collections.abc import Collection
from functools import cached_property

import numpy as np

from benchmark._common import Array
from benchmark.datasets._table.cells import SIGNS, is_yes_or_no, known_cells, number, token
from benchmark.datasets._table.recoding import LIST, split_tags
from benchmark.datasets._table.sheet import SheetColumn
from benchmark.datasets._table.split_names import split_named

_ROW_NUMBER = re.compile(r"unnamed:? \d+(\.\d+)?|level \d|\.\.\.\d+|column ?\d+")
_ID_NAME = re.compile(r"(.+ )?(id|uid|uuid)")
_UNIT_NAME = re.compile(
    r"(patient|subject|participant|person|case|study|lesion|slide|video)( no| nr| number)?"
)
_WORKER_NAME = re.compile(r"(annotator|labell?er|rater|reviewer|worker|annotation|job|task)( id)?")
_BOOKKEEPING_NAME = re.compile(
    r"(.+ )?(idx|url|filename|filepath|timestamp|datetime|md5|sha\d+|checksum)"
    r"|#|index|row( number)?|nr|no\.?|file( name| path)?|(image|img) (name|path|file)"
    r"|date|(created|updated|modified|labell?ed|annotated) (at|on|by)"
    r"|notes?|comments?|remarks?|batch|lead time|redcap .+"
)
_FILE = r".+\.(jpe?g|png|tiff?|dcm|heic|bmp|webp|gif|npy|nii(\.gz)?)"
_DATE_OR_TIME = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?)([ t,].*)?"
    r"|\d\d?:\d\d(:\d\d.*| ?[ap]m)|https?://.*"
)
# These words decide nothing: they only stop the reading until the user has said what they are.
_MAY_BE_UNKNOWN = re.compile(
    r"__undefined__|undefined|unknown|missing|unsure|uncertain|unlabell?ed|tbd|unk|nask|asku|navu"
    r"|not (available|applicable|assessed|known|recorded|specified|sure)|can.?t tell"
)
_FORM_STATES = frozenset({"0", "1", "2", "incomplete", "unverified", "complete"})
FEWEST_GROUPS = 10
_FEWEST_ROWS_TO_JUDGE = 12
_MOSTLY_DISTINCT = 0.8
_MOST_TEXTS_TO_SPLIT = 5_000
# These seldom occur inside a value. The others do, as in "light blue" and "wet/dry".
_CLEAR_SEPARATORS = ("|", ";", "&")
_OTHER_SEPARATORS = (",", "+", "/", " and ", " ")


class Evidence:
    def __init__(self, name: str, column: SheetColumn, missing: Collection[str] = ()) -> None:
        self.name = name
        self.column = column
        self.counts = column.counts()
        self.known = known_cells(self.counts, missing)
        """How many rows hold each text that names a value."""
        self.words = set(map(token, self.known))
        self.vague = [cell for cell in self.known if _MAY_BE_UNKNOWN.fullmatch(token(cell))]
        self.clear_words = self.words - set(map(token, self.vague))
        self.rows = sum(self.known.values())
        spaced = re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name).replace("_", " ").replace("-", " ")
        self.key = " ".join(spaced.casefold().split())

    @cached_property
    def is_binary(self) -> bool:
        return bool(self.words) and is_yes_or_no(self.words - {"-1"})

    @cached_property
    def is_signs(self) -> bool:
        return "-1" in self.words and self.words <= SIGNS

    @cached_property
    def is_numbers(self) -> bool:
        return bool(self.clear_words) and all(number(w) is not None for w in self.clear_words)

    @property
    def is_codes(self) -> bool:
        """Whether every value is a serial number, such as 17 or HAM_0002."""
        return all(re.fullmatch(r"(?=.*\d)[\w-]+", word) for word in self.clear_words)

    @property
    def is_file_names(self) -> bool:
        return bool(self.words) and all(re.fullmatch(_FILE, word) for word in self.words)

    @property
    def is_mostly_distinct(self) -> bool:
        return len(self.words) >= _MOSTLY_DISTINCT * self.rows > 0

    @property
    def is_named_as_id(self) -> bool:
        is_numbered_unit = _UNIT_NAME.fullmatch(self.key) and len(self.words) >= FEWEST_GROUPS
        return bool(_ID_NAME.fullmatch(self.key) or (is_numbered_unit and self.is_codes))

    @property
    def names_splits(self) -> bool:
        splits = set(map(split_named, self.words))
        return "train" in splits and bool(splits & {"val", "test"})

    @cached_property
    def codes(self) -> Array:
        """(rows,) equal for equal values, and -1 where the value is unknown."""
        index = {word: position for position, word in enumerate(sorted(self.words))}
        texts = self.column.texts
        return np.array([index[token(t)] if t in self.known else -1 for t in texts])[
            self.column.codes
        ]

    def median(self) -> float:
        """Of a column of numbers."""
        known = {cell: number(cell) for cell in self.known}
        return statistics.median(x for c in self.column.cells() if (x := known.get(c)) is not None)

    def settles(self, other: "Evidence") -> bool:
        """Whether the other column is constant among the rows that share a value of this one."""
        both = (self.codes >= 0) & (other.codes >= 0)
        pairs = self.codes[both].astype(np.int64) * len(other.words) + other.codes[both]
        return len(np.unique(pairs)) == len(np.unique(self.codes[both]))

    def bookkeeping(self) -> str | None:
        """Why the column describes the table and not the pictures, if it does."""
        # A photograph may have a "date" stamp.
        if self.is_binary:
            return None
        if _WORKER_NAME.fullmatch(self.key) or _BOOKKEEPING_NAME.fullmatch(self.key):
            return "its name is that of bookkeeping"
        if self.key.endswith(" complete") and self.words <= _FORM_STATES:
            return "it is the state of a REDCap form"
        if self.key.startswith("unnamed") or (
            _ROW_NUMBER.fullmatch(self.key) and len(self.words) == self.rows > 0
        ):
            return "it is a row index" if self.words else "it is nameless and empty"
        if self.is_file_names or (self.words and all(map(_DATE_OR_TIME.fullmatch, self.words))):
            return "it holds dates, times or file names"
        return None

    def scattered(self) -> str | None:
        """Why the column has too few rows for each value to be learnt, if it has."""
        if self.rows >= _FEWEST_ROWS_TO_JUDGE and self.is_mostly_distinct:
            return f"it has {len(self.words):,} different values in {self.rows:,} rows"
        return None

    @cached_property
    def tag_separators(self) -> list[str]:
        """What joins the tags, if cells are made of parts that recur in other combinations."""
        if self.is_numbers or len(self.words) > _MOST_TEXTS_TO_SPLIT:
            return []
        if any(map(LIST.fullmatch, self.words)):
            return [","]
        found = [s for s in (*_CLEAR_SEPARATORS, *_OTHER_SEPARATORS) if self._joins_tags(s)][:1]
        # As in "not circumscribed - angular&indistinct".
        return found + [" - "] * bool(found and any(" - " in word for word in self.words))

    def _joins_tags(self, separator: str) -> bool:
        cells = [split_tags(word, [separator, " - "]) for word in self.words]
        joined = [
            parts
            for word, parts in zip(self.words, cells, strict=True)
            if len(parts) > 1 and separator in word.replace(" - ", "")
        ]
        uses = Counter(part for parts in cells for part in set(parts))
        if separator in _CLEAR_SEPARATORS:
            return any(uses[part] > 1 for parts in joined for part in parts)
        is_reordered = len(set(map(frozenset, joined))) < len(set(map(tuple, joined)))
        recurring = [parts for parts in joined if all(uses[part] > 1 for part in parts)]
        # In "light blue" and "dark red" each word keeps its place. Tags do not.
        is_mobile = {parts[0] for parts in joined} & {parts[-1] for parts in joined}
        return (
            is_reordered
            or any(set(parts) <= self.words for parts in joined)
            or (len(recurring) == len(joined) and bool(is_mobile))
        )
