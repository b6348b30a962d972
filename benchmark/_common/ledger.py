"""What this user's own commands have done on this machine. No received file can forge it."""

import logging
from pathlib import Path

import platformdirs

from benchmark._common.files import digest, write_text

_log = logging.getLogger("benchmark")


def _entry(*facts: object) -> Path:
    # Not in the cache, which may be shared with other people.
    return platformdirs.user_state_path("cbm-benchmark") / "ledger" / digest(*facts)


def remember(*facts: object) -> None:
    try:
        write_text(_entry(*facts), "")
    except OSError as error:
        _log.warning("note: %s is not writable, so this is not remembered as yours", error.filename)


def is_remembered(*facts: object) -> bool:
    return _entry(*facts).is_file()
