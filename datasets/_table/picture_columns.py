"""From the cells of an image column to the files that they name."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from benchmark._common import raise_problems
from benchmark.datasets._names import listing, path_key, printable
from benchmark.datasets._pictures.folders import locate, search
from benchmark.datasets._pictures.masks import find_masks, matching

_ANYWHERE = "**/"
_SAMPLE = 40


class PictureFinder:
    def __init__(
        self, folder: Path, masks: Sequence[str] | None = None, besides: Sequence[Path] = ()
    ) -> None:
        """It finds no file that fits `masks`, or is among `besides`."""
        self._besides = set(besides)
        self._folder = folder
        self._masks = masks

    @cached_property
    def _by_ending(self) -> dict[str, list[Path]]:
        """The pictures under each ending of their paths, with and without the suffix."""
        files = (path for path in search(self._folder).pictures if path not in self._besides)
        pictures = [path.relative_to(self._folder) for path in files]
        patterns = find_masks(self._folder, pictures).sure if self._masks is None else self._masks
        masks = matching(pictures, patterns)
        found = defaultdict(list)
        for path in (path for path in pictures if path not in masks):
            for start in range(len(path.parts)):
                ending = Path(*path.parts[start:])
                for spelling in {ending, ending.with_suffix("")}:
                    found[path_key(spelling.as_posix())].append(path)
        return found

    def pattern(self, cells: Sequence[str]) -> str | None:
        """The value of `images` under which most of the cells name a picture, if there is one."""
        sample = [cell.replace("\\", "/") for cell in cells[:: max(1, len(cells) // _SAMPLE)]]
        if any(map(os.path.isfile, locate([self._folder / cell for cell in sample if cell]))):
            return "{}"
        places: Counter[tuple[str, str]] = Counter()
        for cell in sample:
            for path in self._by_ending.get(path_key(cell), []):
                outer = path.parts[: -len(Path(cell).parts)]
                suffix = "" if path_key(path.name) == path_key(Path(cell).name) else path.suffix
                places["".join(f"{printable(part)}/" for part in outer), suffix] += 1
        if 2 * places.total() <= len(sample):
            return None
        folders, suffixes = (set(each) for each in zip(*places, strict=True))
        folder = folders.pop() if len(folders) == 1 else _ANYWHERE
        return f"{folder}{{}}{suffixes.pop()}" if len(suffixes) == 1 else f"{_ANYWHERE}{{}}"

    def files(self, pattern: str, ids: Sequence[str]) -> list[Path]:
        names = [pattern.removeprefix(_ANYWHERE).replace("{}", image) for image in ids]
        if not pattern.startswith(_ANYWHERE):
            return locate([self._folder / name for name in names])
        found = [self._by_ending.get(path_key(name), [Path(name)]) for name in names]
        raise_problems(
            self._folder,
            [
                f"{name!r} may be {listing(paths, separator=' or ')}; give its folder "
                'in the table, or in dataset.toml as images = "FOLDER/{}"'
                for name, paths in zip(names, found, strict=True)
                if len(paths) > 1
            ],
        )
        return [self._folder / paths[0] for paths in found]
