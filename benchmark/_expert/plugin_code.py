"""Finding a saved model's plugin files again. A model holds their paths, and never their code."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from benchmark._common import InputError, digest
from benchmark._plugins import plugin_files


def plugin_path(name: str) -> Path | None:
    """The file in `FILE.py` or `FILE.py:NAME`. None for any other name."""
    file = name if name.endswith(".py") else name.rpartition(":")[0]
    return Path(file) if file.endswith(".py") else None


def _code_hash(path: Path) -> str:
    """Of the file and its own helper modules, as text so that line endings do not matter."""
    return digest(sorted(digest(file.read_text("utf-8", "replace")) for file in plugin_files(path)))


class PluginFile(BaseModel):
    path: str
    attribute: str
    code_hash: str | None = None
    """None for a version-1 backbone, whose `Weights.revision` covers its code."""

    @classmethod
    def of(cls, path: Path, attribute: str) -> Self:
        return cls(path=str(path), attribute=attribute, code_hash=_code_hash(path))

    def find(self, named: str | Path | None, flag: str) -> str:
        """`FILE.py:NAME` of the file that is `named`, or else of the stored one, before it runs."""
        path = Path(self.path) if named is None else plugin_path(str(named))
        # A relative path would let a model from elsewhere run a file that came with it.
        if path is None or not path.is_file() or (named is None and path != path.resolve()):
            raise InputError(
                f"{named or self.path}: this model needs that plugin file, which is not there; "
                f"name your copy of it with {flag} FILE.py"
            )
        if self.code_hash not in (None, _code_hash(path.resolve())):
            raise InputError(
                f"{path}: it, or a module that it imports, has changed since the fit; restore it, "
                "or fit again"
            )
        return f"{path.resolve()}:{self.attribute}"
