"""Which library reads a named model, and exactly which weights the name means. No torch here."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchmark._common import InputError, digest, file_digest, one_line

Library = Literal["transformers", "timm", "open_clip", "groundingdino", "plugin"]


@dataclass(frozen=True)
class Weights:
    name: str
    library: Library
    source: str
    """A hub id, an absolute path, or an open_clip tag."""
    revision: str
    """The hub's commit, or a hash of the local files."""
    architecture: str = ""

    @property
    def is_local(self) -> bool:
        return Path(self.source).is_absolute()

    @property
    def hub_revision(self) -> str | None:
        return None if self.is_local else self.revision


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"model {name}: cannot be loaded ({one_line(error).partition('. ')[0]}); check the "
            "name and the connection, accept its terms and run `hf auth login` if it is gated, "
            "or give a local folder"
        ) from error


def _local_revision(path: Path) -> str:
    files = [path] if path.is_file() else sorted(p for p in path.iterdir() if p.is_file())
    return digest([file_digest(file) for file in files])


def _library_of(config: Path) -> Library:
    if config.name == "open_clip_config.json":
        return "open_clip"
    return "timm" if "pretrained_cfg" in json.loads(config.read_bytes()) else "transformers"


def _hub_config(repository: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    names = ("open_clip_config.json", "config.json")
    # A model that was fetched once stays at that revision, and needs no network.
    for name in names:
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            return Path(cached)
    try:
        return Path(hf_hub_download(repository, names[0]))
    except Exception:  # Most models have no open_clip config; a real fault repeats just below.
        return Path(hf_hub_download(repository, names[1]))


def locate(name: str) -> Weights:
    """Resolve a hub id, a folder, `open_clip:ARCH:TAG_OR_FILE` or `groundingdino:CONFIG:FILE`."""
    with loading(name):
        library, _, rest = name.partition(":")
        architecture, _, source = rest.partition(":")
        path = Path(source or name).expanduser().resolve()
        if library == "groundingdino":
            config = Path(architecture).expanduser().resolve()
            revision = digest(file_digest(config), file_digest(path))
            return Weights(name, "groundingdino", str(path), revision, str(config))
        if library == "open_clip":
            if path.is_file():
                return Weights(name, "open_clip", str(path), file_digest(path), architecture)
            return Weights(name, "open_clip", source, source, architecture)
        if path.is_dir():
            config = path / "open_clip_config.json"
            found = _library_of(config if config.exists() else path / "config.json")
            return Weights(name, found, str(path), _local_revision(path))
        config = _hub_config(name)
        return Weights(name, _library_of(config), name, config.parent.name)


def is_downloaded(name: str) -> bool:
    """Whether using the model is known to need no download. Asks no server."""
    from huggingface_hub import try_to_load_from_cache

    if Path(name.rpartition(":")[2]).expanduser().exists():
        return True
    files = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
    with loading(name):
        return ":" not in name and any(
            isinstance(try_to_load_from_cache(name, file), str) for file in files
        )
