"""Telling the columns that keep the books from those that describe a picture."""

import re
from collections.abc import Mapping

from benchmark.datasets._table.cells import MAX_CATEGORIES, is_missing, token

_ROW_NUMBER = re.compile(r"unnamed:? \d+(\.\d+)?|level \d|\.\.\.\d+|column ?\d+")
_NAMES = re.compile(
    r"(.+ )?(id|uid|uuid|idx|url|filename|filepath|timestamp|datetime|md5|sha\d+|checksum)"
    r"|#|index|row( number)?|nr|no\.?|file( name| path)?|(image|img) (name|path|file)"
    r"|date|(created|updated|modified|labell?ed|annotated) (at|on|by)"
    r"|annotator|labell?er|rater|reviewer|notes?|comments?|remarks?|k? ?fold|batch"
)
_DATE_TIME_OR_FILE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?)([ t,].*)?"
    r"|\d\d?:\d\d(:\d\d.*| ?[ap]m)|https?://.*|.+\.(jpe?g|png|tiff?|dcm|heic)"
)
_YES_OR_NO = frozenset({"0", "1", "-1", "yes", "no", "y", "n", "true", "false"})
_FEWEST_ROWS_TO_JUDGE = 12
_MOSTLY_DISTINCT = 0.8


def bookkeeping(name: str, cells: Mapping[str, int]) -> str | None:
    """Why a column is no concept, if it is none. `cells` counts the rows that hold each text."""
    spaced = re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name).replace("_", " ").replace("-", " ")
    key = " ".join(spaced.casefold().split())
    known = {cell: count for cell, count in cells.items() if not is_missing(cell)}
    words = set(map(token, known))
    # Skin may have a "fold", and a photograph a "date" stamp.
    if words and words <= _YES_OR_NO:
        return None
    if _NAMES.fullmatch(key):
        return "its name is that of bookkeeping"
    if not words:
        return "it is nameless and empty" if key.startswith("unnamed") else None
    if all(map(_DATE_TIME_OR_FILE.fullmatch, words)):
        return "it holds dates, times or file names"
    rows = sum(known.values())
    if key.startswith("unnamed") or (_ROW_NUMBER.fullmatch(key) and len(words) == rows):
        return "it is a row index"
    # With more values than a concept may have, the column is refused: it may be the group.
    mostly_distinct = rows >= _FEWEST_ROWS_TO_JUDGE and len(words) >= _MOSTLY_DISTINCT * rows
    if mostly_distinct and len(words) <= MAX_CATEGORIES:
        return f"it has {len(words)} different values in {rows} rows"
    return None
