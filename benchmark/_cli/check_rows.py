"""`check-rows`: whether a shared file's rows can be published."""

import argparse
from pathlib import Path

from benchmark._common import InputError, for_terminal, markdown


def add_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", type=Path, metavar="FILE.json.gz", help="from `share`")
    add("--rerun", type=Path, metavar="DIR", help="a run of some of its cells, to check them by")


def main(file: Path, rerun: Path | None = None) -> int:
    from benchmark import leaderboard
    from benchmark._results import read_records

    if not (file.is_file() and file.name.endswith(".json.gz")):
        raise InputError(f"{file}: give a FILE.json.gz that `share` wrote")
    boards = leaderboard.read_boards([file])
    problems = leaderboard.submission_problems(boards, file)
    if not leaderboard.is_shareable(boards):
        problems.insert(0, "It holds more than `share` writes, so it may not be safe to post.")
    print(f"## {markdown(file.name)}: {'REFUSED' if problems else 'can be published'}\n")
    print(for_terminal("".join(f"- {markdown(problem)}\n" for problem in problems)))
    if rerun is None:
        return int(bool(problems))
    comparison = leaderboard.against_rerun(read_records([file]), read_records([rerun]))
    print(comparison.as_markdown())
    return int(bool(problems) or not comparison.passed)
