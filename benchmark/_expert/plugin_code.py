"""Finding a saved model's plugin files again, without running code that nobody named.

A model's folder may come from anyone, so the path that it stores is no permission. Naming a file
in a command is: that leaves a receipt for the file's content in the user's own state folder.
"""

import logging
from pathlib import Path
from typing import Self

import platformdirs
from pydantic import BaseModel

from benchmark._common import InputError, digest, write_text
from benchmark._plugins import plugin_files

_log = logging.getLogger("benchmark")


def plugin_path(name: str) -> Path | None:
    """The file in `FILE.py` or `FILE.py:NAME`. None for any other name."""
    file = name if name.endswith(".py") else name.rpartition(":")[0]
    return Path(file).resolve() if file.endswith(".py") else None


def _code_hash(path: Path) -> str:
    """Of the file and its own helper modules, as text so that line endings do not matter."""
    return digest(sorted(digest(file.read_text("utf-8", "replace")) for file in plugin_files(path)))


class PluginFile(BaseModel):
    path: str
    attribute: str
    code_hash: str

    @classmethod
    def named(cls, path: Path, attribute: str) -> Self:
        """A file that the user has just named."""
        plugin = cls(path=str(path), attribute=attribute, code_hash=_code_hash(path))
        try:
            write_text(plugin._receipt(), f"{path}\n")
        except OSError as error:
            _log.warning("%s must be named again in predict: %s", path, error)
        return plugin

    def _receipt(self) -> Path:
        folder = platformdirs.user_state_path("cbm-benchmark") / "plugins"
        return folder / digest(self.path, self.code_hash)

    def find(self, named: str | Path | None, flag: str) -> str:
        """`FILE.py:NAME`, once the file is known to be unchanged and the user's choice."""
        path = Path(self.path) if named is None else plugin_path(str(named))
        if named is None and not self._receipt().exists():
            raise InputError(
                f"this model runs the plugin {self.path}; if you trust that code, name your copy "
                f"of it with {flag} FILE.py"
            )
        if path is None or not path.is_file():
            raise InputError(f"{named or path}: no such plugin file; name it with {flag} FILE.py")
        if _code_hash(path) != self.code_hash:
            raise InputError(
                f"{path}: it, or a module that it imports, has changed since the fit; restore it, "
                "or fit again"
            )
        return f"{path}:{self.attribute}"
