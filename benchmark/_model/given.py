"""What `predict` is given: files, pictures in memory or embeddings."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmark._common import Array, InputError
from benchmark._model.model_files import Card
from benchmark.datasets import ImageFiles, ImagesInMemory, images_under

Picture = Image.Image | Array
Pictures = Iterable[str | Path] | Iterable[Picture] | str | Path | Picture
_KINDS = "files, folders, PIL images, arrays of pixels, or an array of embeddings"


def _files(given: list[Any], card: Card) -> ImageFiles:
    paths = [
        f for path in map(Path, given) for f in (images_under(path) if path.is_dir() else [path])
    ]
    if not paths:
        raise InputError(f"no images in {', '.join(map(str, given)) or 'an empty list'}")
    return ImageFiles(paths, levels=card.levels, by_header=card.by_header)


def _embeddings(table: Array, width: int) -> Array:
    is_table = table.shape[1:] == (width,) and table.dtype.kind in "biuf"
    if not (is_table and len(table) and np.isfinite(table).all()):
        raise InputError(f"embeddings must be finite and (images, {width}), not {table.shape}")
    return table.astype(np.float32, copy=False)


def _pictures_in(array: Array) -> list[Array]:
    if array.ndim <= 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
        return [array]
    if array.ndim == 3 and array.shape[0] == 3:
        raise InputError(
            f"an array of {array.shape} may be one picture or three; give (height, width, 3), or a "
            "list of pictures"
        )
    return list(array)


def read_given(given: Any, card: Card, width: int) -> ImageFiles | ImagesInMemory | Array:
    """For a model with a backbone, only a table of floats of its `width` is embeddings."""
    items: list[Any]
    if isinstance(given, str | Path | Image.Image):
        items = [given]
    elif hasattr(given, "__array__") and (array := np.asarray(given)).dtype.kind in "biuf":
        is_floats = array.dtype.kind == "f" and array.ndim == 2
        if card.backbone is None or (is_floats and (array.shape[1] == width or not card.levels)):
            return _embeddings(array, width)
        items = list(_pictures_in(array))
    elif isinstance(given, Iterable) and not isinstance(given, bytes | dict):
        items = list(given)
    else:
        raise InputError(f"images must be {_KINDS}, not a {type(given).__name__}")
    are_paths = [isinstance(item, str | Path) for item in items]
    if all(are_paths):
        return _files(items, card)
    for item in items:
        if not (isinstance(item, Image.Image) or hasattr(item, "__array__")):
            kind = "paths among pictures" if any(are_paths) else f"a list of {type(item).__name__}"
            raise InputError(f"images must be {_KINDS}, not {kind}")
    return ImagesInMemory.of(items, card.levels)
