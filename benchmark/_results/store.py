"""Where a run's records, predictions and logs lie, and writing them safely."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchmark._common import digest, write_text
from benchmark._results.predictions import Arrays, load_arrays, save_arrays, truth_path
from benchmark._results.records import Record, RecordError, read_stored
from benchmark._results.scoring import Scorer


def slug(*parts: object) -> str:
    """Readable, safe as a file name, and distinct for distinct parts."""
    words = (re.sub(r"[^A-Za-z0-9+-]+", "-", str(part)).strip("-")[-32:] for part in parts)
    return "_".join([*words, digest(*parts)[:6]])


def _same_choices(stored: Record, wanted: Record) -> bool:
    if stored.row_hash:
        return stored.row_hash == wanted.row_hash
    if stored.self_reported:
        return stored.setup_hash == wanted.setup_hash
    # Format 1 recorded neither the choices nor which settings were defaults.
    settings = {key: wanted.config.get(key) for key in {*stored.config, *(wanted.changed or ())}}
    models = [{role: m["revision"] for role, m in r.models.items()} for r in (stored, wanted)]
    return (
        stored.config == settings
        and stored.protocol == wanted.protocol
        and stored.precision == wanted.precision
        and models[0] == models[1]
        and not wanted.selected_on
    )


@dataclass(frozen=True)
class CellStore:
    folder: Path

    @classmethod
    def of(cls, out: Path, record: Record) -> Self:
        """A folder for each row and seed, so that other settings never replace a cell."""
        name = slug(record.dataset.name, record.method, record.backbone, f"seed{record.seed}")
        format_1 = cls(out / "cells" / f"{name}{digest(record.title, record.self_reported)[:4]}")
        if (stored := format_1.stored()) and _same_choices(stored, record):
            return format_1
        return cls(out / "cells" / f"{name}{record.row_hash[:10]}")

    @property
    def log(self) -> Path:
        return self.folder / "error.log"

    def stored(self) -> Record | None:
        """None if there is no record, or a damaged one."""
        try:
            return read_stored(self.folder / "record.json", Record)
        except RecordError as error:
            if error.__cause__ is None:  # From a later release: not ours to overwrite.
                raise
            return None

    def fitted(self, wanted: Record) -> Record | None:
        """The stored record, if it is of this very setup and has predictions, scored or not."""
        stored = self.stored()
        usable = stored and stored.steps and (self.folder / "predictions.npz").exists()
        return stored if stored and usable and stored.setup_hash == wanted.setup_hash else None

    def write(self, record: Record, predictions: Arrays | None = None) -> None:
        if predictions is not None:
            # A kill between the two writes must not pair the old record with new predictions.
            (self.folder / "record.json").unlink(missing_ok=True)
            save_arrays(self.folder / "predictions.npz", predictions)
        write_text(self.folder / "record.json", record.model_dump_json())

    def rescore(self, record: Record, scorer: Scorer) -> None:
        truth = load_arrays(truth_path(self.folder.parent.parent, record.dataset))
        scored = scorer.complete(record, truth, load_arrays(self.folder / "predictions.npz"))
        self.write(scored.model_copy(update={"error": None}))

    def remove(self) -> None:
        """Of a cell that failed, and so has no predictions."""
        if (self.folder / "record.json").exists():
            (self.folder / "record.json").unlink()
            self.folder.rmdir()
