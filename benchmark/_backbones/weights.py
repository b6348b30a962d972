"""Which library reads a named model, and exactly which weights the name means. No torch here."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from benchmark._common import InputError, digest, file_digest, one_line

Library = Literal["transformers", "timm", "open_clip", "groundingdino", "plugin"]
_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "open_clip_model.safetensors",
    "open_clip_pytorch_model.bin",
)
TOKEN_GRID = 8
WIDEST_TOKEN, CUT_TOKEN = 768, 384
"""A token with more channels than the first keeps as many as the second, evenly spaced."""
MOST_TOKEN_BYTES = 2 * TOKEN_GRID**2 * WIDEST_TOKEN
_IMAGE_SIZES = range(16, 2_049)
# A letter that stands alone before a colon and a slash is a Windows drive.
_PART = r"(?:[A-Za-z]:[\\/])?[^:]*"


@dataclass(frozen=True)
class Weights:
    name: str
    library: Library
    source: str
    """A hub id, an absolute path, or an open_clip tag."""
    revision: str
    """The hub's commit, or a hash of the local files."""
    architecture: str = ""
    image_size: int | None = None
    """The side that pictures are resized to, from `NAME@SIDE`. None is the model's own way."""
    crop: bool = False
    """Whether its library's centre crop is kept. Otherwise the whole picture is squashed."""
    whole_tokens: bool = False
    """Whether patch tokens keep all their channels, as a model that was fitted to those needs."""
    fingerprint: tuple[float, ...] = ()
    """A plugin's answer to some fixed pictures. Its `revision` covers it."""

    @property
    def is_local(self) -> bool:
        return Path(self.source).is_absolute()

    @property
    def is_squashed(self) -> bool:
        """Whether we replace its library's preprocessing, to show it the whole picture."""
        return not (self.crop or self.image_size or self.library == "plugin")

    @property
    def cuts_tokens(self) -> bool:
        return not (self.whole_tokens or self.library == "plugin")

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
        if "out of memory" in str(error) or "can't allocate memory" in str(error):
            raise InputError(
                f"model {name}: does not fit in the device's memory; try --precision bf16, fewer "
                "--jobs or a smaller model"
            ) from error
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


def split_name(name: str) -> tuple[str, str, str]:
    """The three parts of `open_clip:A:B` or `groundingdino:A:B`; two empty ones for other names."""
    match = re.fullmatch(f"(open_clip|groundingdino):({_PART}):(.+)", name)
    return (match[1], match[2], match[3]) if match else ("", "", name)


def _without_size(name: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(.+)@(\d+|crop)", name)
    if match is None or Path(split_name(name)[2]).expanduser().exists():
        return name, None
    return match[1], int(match[2]) if match[2].isdigit() else None


def _locate(name: str) -> Weights:
    library, architecture, source = split_name(name)
    path = Path(source).expanduser().resolve()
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


def locate(name: str) -> Weights:
    """Resolve a hub id, a folder, `open_clip:ARCH:TAG_OR_FILE` or `groundingdino:CONFIG:FILE`.

    It may be followed by `@crop`, or a transformers model by `@SIDE`, the size of its pictures.
    """
    with loading(name):
        plain, side = _without_size(name)
        weights = _locate(plain)
    if side is not None and (weights.library != "transformers" or side not in _IMAGE_SIZES):
        raise InputError(f"model {name}: @SIDE is for transformers models, from 16 to 2048 pixels")
    return replace(weights, name=name, image_size=side, crop=plain != name and side is None)


def folder_of(weights: Weights) -> Path:
    """A local folder, or the hub's at `revision`, which is fetched if it lacks the weights."""
    if weights.is_local:
        return Path(weights.source)
    from huggingface_hub import list_repo_files, snapshot_download

    with loading(weights.name):
        folder = _hub_config(weights.source).parent.with_name(weights.revision)
        if not any((folder / name).exists() for name in _WEIGHT_FILES):
            offered = list_repo_files(weights.source, revision=weights.revision)
            # Many repositories hold the same weights in several formats.
            kinds = [name for name in _WEIGHT_FILES if name in offered]
            own = [
                name for name in kinds if ("open_clip" in name) == (weights.library == "open_clip")
            ]
            wanted = ["*.json", "*.txt", "*.model", "model-*.safetensors", *(own or kinds)[:1]]
            snapshot_download(weights.source, revision=weights.revision, allow_patterns=wanted)
    return folder


def files_of(weights: Weights) -> list[Path]:
    """Those of a model that is a folder, here or on the hub, and that has been loaded before."""
    if weights.library in ("plugin", "groundingdino") or weights.architecture:
        raise InputError(
            f"model {weights.name}: only a hub's id or a folder can be saved with a model; name it "
            "that way, or copy its file beside the model"
        )
    files = sorted(path for path in folder_of(weights).iterdir() if path.is_file())
    has_safetensors = any(path.suffix == ".safetensors" for path in files)
    return [path for path in files if not (has_safetensors and path.suffix == ".bin")]


def named_openai(weights: Weights) -> bool:
    """Whether an open_clip file's path says that it is OpenAI's, and so needs QuickGELU."""
    is_file = weights.library == "open_clip" and weights.is_local and bool(weights.architecture)
    return is_file and any("openai" in part.lower() for part in Path(weights.source).parts[-3:])


def is_grounding_dino(weights: Weights) -> bool:
    """True for Grounding DINO and False for OWL-ViT. Any other model is refused."""
    if weights.library == "groundingdino":
        return True
    kind = None
    if weights.library == "transformers":
        with loading(weights.name):
            local = Path(weights.source, "config.json")
            config = local if weights.is_local else _hub_config(weights.source)
            kind = json.loads(config.read_bytes()).get("model_type")
    if kind not in ("grounding-dino", "owlvit"):
        raise InputError(f"model {weights.name}: the detector must be Grounding DINO or OWL-ViT")
    if weights.image_size:
        raise InputError(f"model {weights.name}: give a detector's size as --detector-size")
    return bool(kind == "grounding-dino")


def _open_clip_repository(architecture: str, tag: str) -> str:
    import open_clip

    # As "owner/repository/", or with a file's name at the end.
    return str(open_clip.get_pretrained_cfg(architecture, tag).get("hf_hub", "")).rpartition("/")[0]


def is_downloaded(name: str) -> bool:
    """Whether using the model is known to need no download. Asks no server."""
    from huggingface_hub import try_to_load_from_cache

    library, architecture, source = split_name(_without_size(name)[0])
    if Path(source).expanduser().exists():
        return True
    if library == "groundingdino":
        return False
    with loading(name):
        repository = _open_clip_repository(architecture, source) if library else source
        return bool(repository) and any(
            isinstance(try_to_load_from_cache(repository, file), str) for file in _WEIGHT_FILES
        )
