"""The published rows, and a run's rows among them."""

from collections.abc import Sequence
from pathlib import Path

from benchmark._common import InputError, digest
from benchmark._results import Record, read_records
from benchmark.leaderboard._boards.boards import Board, make_boards
from benchmark.leaderboard._boards.joining import comparable_groups, difference

PUBLISHED = Path(__file__).parent
"""A file's folder says whether the project has reproduced its rows. The file has no say."""


def published_records(without: Path | None = None) -> list[Record]:
    records = []
    for folder in ("reproduced", "self_reported"):
        files = sorted((PUBLISHED / folder).glob("*.json.gz"))
        left_out = without.read_bytes() if without else None
        for record in read_records(file for file in files if file.read_bytes() != left_out):
            marks = {
                "is_published": True,
                "self_reported": folder == "self_reported" or record.self_reported,
                # A user's run of the same set-up stays a row of its own.
                "setup_hash": digest(folder, record.setup_hash),
            }
            records.append(record.model_copy(update=marks))
    return records


def why_apart(own: Record, published: Sequence[Record]) -> str:
    name = own.dataset.name
    namesakes = [each for each in published if each.dataset.name == name]
    if not namesakes:
        names = ", ".join(sorted({each.dataset.name for each in published}))
        return f"{own.title}: no row is published on {name}, only on {names}."
    nearest = min(namesakes, key=lambda each: (each.title != own.title, len(each.title)))
    return (
        f"{own.title}: differs from the published rows in {difference(own, nearest)}. "
        f"`run --suite core --dataset {name}` has their data."
    )


def boards_against(sources: Sequence[Path]) -> tuple[list[Board], list[str]]:
    """The sources' boards, with the published rows that join them, and why the others have none.

    Without sources, the boards of all published rows.
    """
    published = published_records()
    if not sources:
        return make_boards(published), []
    if not (own := read_records(sources)):
        raise InputError(f"{sources[0]}: holds no records; give the --out folder of a run")
    records, apart = [], []
    for group in comparable_groups([*published, *own]):
        if not all(record.is_published for record in group):
            records += group
        if not any(record.is_published for record in group):
            apart.append(why_apart(group[0], published))
    return make_boards(records), apart
