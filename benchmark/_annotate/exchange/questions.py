"""A round's open questions as CSV."""

from pathlib import Path

from benchmark._annotate.planner import RoundPlanner
from benchmark._annotate.rounds import RoundSettings
from benchmark._common import InputError, spreadsheet, write_text
from benchmark._model import Project
from benchmark.datasets import PICTURE_HASH


def export_questions(project: Project, path: Path, settings: RoundSettings) -> int:
    """Write the open questions, starting a round if there are none. Returns how many."""
    if path.exists():
        raise InputError(f"{path}: exists already, and may hold answers; name a new file")
    RoundPlanner(project).start_round(settings)
    answers = project.answers
    with answers.journal.current():
        pairs = [pair for asked in answers.open_questions() for pair in answers.unanswered(asked)]
    hashes = answers.journal.pictures.digests(image for image, _ in pairs)
    rows = [
        [image, name, "", " / ".join([*answers.concept(name).values, "?"]), hashes.get(image, "")]
        for image, name in pairs
    ]
    if rows:
        header = ["image", "concept", "answer", "choices", PICTURE_HASH]
        write_text(path, "\N{BOM}" + spreadsheet([header, *rows]))
    return len(rows)
