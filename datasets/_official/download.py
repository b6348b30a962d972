"""Checksummed downloads of official files."""

import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pooch

from benchmark import __version__
from benchmark._common import InputError, one_line
from benchmark.datasets._dataset import DatasetSpec


def download(spec: DatasetSpec, folder: Path) -> None:
    """Fetch the dataset's files into `folder`. A file that fails its checksum is not kept."""
    pooch.get_logger().setLevel("WARNING")
    # Zenodo asks every client to name itself.
    downloader = pooch.HTTPDownloader(
        progressbar=True, headers={"User-Agent": f"cbm-benchmark/{__version__}"}
    )
    for file in spec.downloads:
        try:
            archive = pooch.retrieve(
                file.url, file.checksum, fname=file.filename, path=folder, downloader=downloader
            )
        except (OSError, ValueError) as error:
            cause = (
                "its checksum is wrong, so it is a cut-off file or an error page"
                if "does not match the known hash" in str(error)
                else one_line(error)
            )
            raise InputError(
                f"{file.url}: not saved as {folder / file.filename}: {cause}. "
                f"Try again, or by hand: {spec.how_to_get}"
            ) from error
        if file.unpack:
            _unpack(Path(archive))


def _unpack(archive: Path) -> None:
    # Unpacked aside first: an interrupted extraction must not pass for a partial copy.
    with tempfile.TemporaryDirectory(dir=archive.parent, prefix=".") as scratch:
        if archive.suffix == ".zip":  # Loose files, which get a folder of the archive's name.
            with zipfile.ZipFile(archive) as files:
                files.extractall(Path(scratch) / archive.stem)
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(scratch, filter="data")
        for entry in sorted(Path(scratch).iterdir(), key=Path.is_dir):
            if not (archive.parent / entry.name).exists():
                shutil.move(entry, archive.parent)
