"""Where a run's records, predictions and logs lie, and writing them safely."""

import logging
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchmark._common import InputError, digest, write_text
from benchmark._results.predictions import Arrays, load_arrays, save_arrays, truth_path
from benchmark._results.reading import LaterFormatError, read_stored, record_paths
from benchmark._results.records import Record
from benchmark._results.scoring import Scorer

_log = logging.getLogger("benchmark")


def slug(*parts: object) -> str:
    """Readable, safe as a file name, and distinct for distinct parts."""
    words = (re.sub(r"[^A-Za-z0-9+-]+", "-", str(part)).strip("-")[-32:] for part in parts)
    return "_".join([*words, digest(*parts)[:6]])


@dataclass(frozen=True)
class CellStore:
    folder: Path

    @classmethod
    def of(cls, out: Path, record: Record) -> Self:
        """A folder for each row and seed, so that other settings never replace a cell."""
        name = slug(record.dataset.name, record.method, record.backbone, f"seed{record.seed}")
        return cls(out / "cells" / f"{name}{record.row_hash[:10]}")

    @property
    def log(self) -> Path:
        return self.folder / "error.log"

    def stored(self) -> Record | None:
        """None if there is no record, or a damaged one."""
        try:
            return read_stored(self.folder / "record.json", Record)
        except LaterFormatError:
            raise
        except InputError:
            return None

    def has_fit(self, stored: Record | None, wanted: Record) -> bool:
        """Whether its `stored` record is of this very setup and has predictions, scored or not."""
        if stored is None or stored.setup_hash != wanted.setup_hash:
            return False
        return bool(stored.steps) and (self.folder / "predictions.npz").exists()

    def fitted(self, wanted: Record) -> Record | None:
        stored = self.stored()
        return stored if self.has_fit(stored, wanted) else None

    def write(self, record: Record, predictions: Arrays | None = None) -> None:
        if predictions is not None:
            # A kill between the two writes must not pair the old record with new predictions.
            (self.folder / "record.json").unlink(missing_ok=True)
            save_arrays(self.folder / "predictions.npz", predictions)
        write_text(self.folder / "record.json", record.model_dump_json())

    def rescore(self, record: Record, scorer: Scorer) -> None:
        truth = load_arrays(truth_path(self.folder.parent.parent, record.dataset))
        scored = scorer.complete(record, truth, load_arrays(self.folder / "predictions.npz"))
        self.write(scored.model_copy(update={"error": None}) if scorer.has_built_ins else scored)

    def remove(self) -> None:
        """Of a cell that failed, and so has no predictions."""
        if (self.folder / "record.json").exists():
            (self.folder / "record.json").unlink()
            self.folder.rmdir()


def stored_cells(out: Path) -> Iterator[tuple[CellStore, Record]]:
    for store in (CellStore(path.parent) for path in record_paths(out)):
        if record := store.stored():
            yield store, record


def set_aside(out: Path, is_stale: Callable[[Record], bool]) -> dict[CellStore, Record]:
    """Move cells to where no report reads them, and give the others.

    They may have taken hours, so none is deleted.
    """
    aside = out / "outdated"
    cells = dict(stored_cells(out))
    stale = {store: record for store, record in cells.items() if is_stale(record)}
    for store in stale:
        aside.mkdir(exist_ok=True)
        shutil.rmtree(aside / store.folder.name, ignore_errors=True)
        store.folder.rename(aside / store.folder.name)
    if methods := sorted({record.method for record in stale.values()}):
        text = "note: data, code or weights have changed, so %d cells of %s were moved to %s"
        _log.warning(text, len(stale), ", ".join(methods), aside)
    return {store: record for store, record in cells.items() if store not in stale}


def score_again(out: Path, scorer: Scorer, skipped: Collection[Path] = ()) -> None:
    """Give every cell of a run the scorer's metrics as they are defined now."""
    for store, record in stored_cells(out):
        is_due = scorer.undeclared or not scorer.is_complete(record)
        if record.steps and is_due and store.folder not in skipped:
            store.rescore(record, scorer)
