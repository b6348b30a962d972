"""`share`: a run's rows in one small file that is safe to post."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmark._cli.flags import repeatable
from benchmark._cli.writing import holds_records, refuse_foreign, write_file


def add_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("runs", type=Path, nargs="+", metavar="RESULTS", help="runs, or shared files")
    add("--out", type=Path, required=True, metavar="FILE", help="FILE.json.gz, or plain FILE.json")
    repeatable(command, "--dataset", "datasets", "TITLE", "only these; * matches any text")
    repeatable(command, "--row", "rows", "NAME", "only these")
    add("--overwrite", action="store_true", help="replace any file of that name")


def main(runs: Sequence[Path], out: Path, overwrite: bool = False, **choices: Sequence[str]) -> int:
    from benchmark._results import STORE_SUFFIX
    from benchmark.leaderboard import Selection, read_boards, shared_file

    boards = Selection.model_validate(choices).of(read_boards(runs))
    content, contents = shared_file(boards, compressed=out.suffix == STORE_SUFFIX)
    if not overwrite:
        refuse_foreign(out, content, holds_records)
    write_file(out, content)
    print(f"Wrote {out} ({len(content) / 1000:,.0f} kB), with scores and these names:")
    print("\n".join(f"  {line}" for line in contents))
    return 0
