"""Where a run's records, predictions and logs lie, and writing them safely."""

import re
from dataclasses import dataclass
from pathlib import Path

from benchmark._common import digest, write_text
from benchmark._results.predictions import Arrays, load_arrays, save_arrays, truth_path
from benchmark._results.records import Record, RecordError, read_stored
from benchmark._results.scoring import Scorer


def slug(*parts: object) -> str:
    """Readable, safe as a file name, and distinct for distinct parts."""
    words = (re.sub(r"[^A-Za-z0-9+-]+", "-", str(part)).strip("-")[-32:] for part in parts)
    return "_".join([*words, digest(*parts)[:6]])


@dataclass(frozen=True)
class CellStore:
    folder: Path

    @classmethod
    def of(cls, out: Path, record: Record) -> "CellStore":
        name = slug(record.dataset.name, record.method, record.backbone, f"seed{record.seed}")
        return cls(out / "cells" / f"{name}{digest(record.title, record.self_reported)[:4]}")

    @property
    def log(self) -> Path:
        return self.folder / "error.log"

    def finished(self, wanted: Record) -> Record | None:
        """The stored record, if it is sound and of this very setup."""
        try:
            stored = read_stored(self.folder / "record.json", Record)
        except RecordError as error:
            if error.__cause__ is None:  # From a later release: not ours to overwrite.
                raise
            return None
        usable = stored.error is None and (self.folder / "predictions.npz").exists()
        return stored if usable and stored.setup_hash == wanted.setup_hash else None

    def write(self, record: Record, predictions: Arrays | None = None) -> None:
        if predictions is not None:
            # A kill between the two writes must not pair the old record with new predictions.
            (self.folder / "record.json").unlink(missing_ok=True)
            save_arrays(self.folder / "predictions.npz", predictions)
        write_text(self.folder / "record.json", record.model_dump_json())

    def rescore(self, record: Record, scorer: Scorer) -> None:
        truth = load_arrays(truth_path(self.folder.parent.parent, record.dataset))
        self.write(scorer.complete(record, truth, load_arrays(self.folder / "predictions.npz")))
