"""An output folder: used by one process at a time, and never at the cost of a user's own files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmark._common import InputError, exclusive, write_text
from benchmark._results.reading import record_paths

_MARK = ".cbm-benchmark"
_MARK_TEXT = "cbm-benchmark writes its results here, and replaces the files that it wrote.\n"
_FORMAT_1_HEADER = b"dataset,method,backbone,seed,budget,f1_task,"
_MOST_NAMED = 5


def _is_ours(folder: Path) -> bool:
    if (folder / _MARK).is_file() or record_paths(folder):
        return True
    # In format 1, what `report --out` wrote has neither a mark nor cells.
    results = folder / "results.csv"
    if not (results.is_file() and (folder / "tables" / "all.tex").is_file()):
        return False
    with results.open("rb") as file:
        return file.read(len(_FORMAT_1_HEADER)) == _FORMAT_1_HEADER


def refuse_foreign_files(folder: Path, patterns: Iterable[str]) -> None:
    """`patterns` are the globs of all that would be written. Changes nothing."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; give --out a folder")
    if not folder.exists() or _is_ours(folder):
        return
    # Without regard to case, as on a Mac or on Windows.
    caseless = (
        "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in pattern)
        for pattern in (*patterns, "run.json")
    )
    found = sorted({path for pattern in caseless for path in folder.glob(pattern)})
    if found:
        names = ", ".join(path.relative_to(folder).as_posix() for path in found[:_MOST_NAMED])
        raise InputError(
            f"{folder}: holds files that are not this program's and would be replaced ({names}); "
            "choose another --out, or move them"
        )


@contextmanager
def output_folder(folder: Path, patterns: Iterable[str]) -> Iterator[None]:
    refuse_foreign_files(folder, patterns)
    with exclusive(folder):
        if not (folder / _MARK).exists():
            write_text(folder / _MARK, _MARK_TEXT)
        yield
