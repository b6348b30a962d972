"""Finding a saved model's plugin files again. A model holds their paths, and never their code."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from benchmark._common import InputError, is_remembered, remember
from benchmark._plugins import plugin_files, split_file, text_hash


class PluginFile(BaseModel):
    path: str
    attribute: str
    code_hash: str | None = None
    """Of the file and the helpers beside it."""
    covers_packages: bool = True
    """False if the hash has only some files of a helper package, and so cannot be made again."""

    @classmethod
    def fitted_with(cls, source: str) -> Self | None:
        """For `FILE.py:NAME`, which this user has named, and so trusts. None for any other name."""
        path, attribute = split_file(source)
        if path is None:
            return None
        code = text_hash(plugin_files(path))
        remember("fitted with", str(path), code)
        return cls(path=str(path), attribute=attribute, code_hash=code)

    def find(self, named: str | Path | None, flag: str) -> str:
        """`FILE.py:NAME` of the file that is `named`, or else of the stored one, before it runs."""
        remedy = f"name your copy of it with {flag} FILE.py"
        # The model's own word cannot vouch for a file: both may have come in one archive.
        if named is None and not is_remembered("fitted with", self.path, self.code_hash):
            raise InputError(
                f"this model would run {self.path}, which you have not fitted with on this "
                f"machine; if you trust that code, {remedy}"
            )
        path = Path(self.path) if named is None else split_file(str(named))[0]
        if path is None or not path.is_file():
            raise InputError(f"{named or path}: this model needs that plugin file; {remedy}")
        files = plugin_files(path := path.resolve())
        is_known = self.covers_packages or all(file.parent == path.parent for file in files)
        if is_known and self.code_hash != text_hash(files):
            raise InputError(
                f"{path}: it, or a module that it imports, has changed since the fit; restore it, "
                "or fit again"
            )
        return f"{path}:{self.attribute}"
