"""`report`: the whole report again, or one table, figure, snapshot or store."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark._cli.flags import repeatable
from benchmark._cli.writing import holds_records, refuse_foreign, was_exported, write_file
from benchmark._common import (
    InputError,
    for_terminal,
    one_line,
    write_text,
)

if TYPE_CHECKING:
    from benchmark.leaderboard import Selection

_SHOWN = ("scores", "ranking", "labels-needed", "budget", "interventions", "calibration")
_CHOICES_OF = {
    "the whole report": {"out", "figures", "budget", "pictures", "against"},
    "--snapshot": set(),
    "--store": {"datasets", "rows", "columns"},
    "--predictions": {"datasets", "rows", "budget"},
    "--into": {"check"},
}
"""The flags that each kind of output heeds. `--export` heeds those of a selection."""
_FLAGS = {"datasets": "dataset", "rows": "row", "names": "name"} | {
    key: f"no-{key}" for key in ("figures", "intervals", "notes")
}


def _commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def add_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("runs", type=Path, nargs="*", default=[], metavar="DIR", help="runs, or stores")
    add("--out", type=Path, metavar="DIR", help="(the first DIR)")
    add("--against", choices=("published",), help="rank among the rows that ship in the package")
    add("--budget", metavar="N", help="of the tables (the largest that the most rows have)")
    repeatable(command, "--metric", "metrics", "FILE", "add a metric from the stored predictions")
    add("--costly-metrics", choices=("last", "every"), help="add those that the run left out")
    add("--pictures", action="store_true", help="show the heat maps of a run with --pictures")
    add("--no-figures", dest="figures", action="store_false", help="write tables only")

    instead = command.add_argument_group("instead of the whole report")
    add = instead.add_mutually_exclusive_group().add_argument
    add("--snapshot", type=Path, metavar="FILE.json", help="a small reference for compare")
    add("--export", type=Path, metavar="FILE", help="a table (.tex .md .csv) or figure (.pdf .png)")
    add("--store", type=Path, metavar="FILE.json.gz", help="aggregates, to rebuild tables from")
    add("--predictions", type=Path, metavar="FILE.csv", help="each image's, with its id")
    add("--into", type=Path, nargs="+", metavar="PAGE.md", help="refill the pages' marked blocks")
    instead.add_argument("--overwrite", action="store_true", help="replace any file of that name")
    instead.add_argument("--check", action="store_true", help="with --into: only fail if stale")

    group = command.add_argument_group("what --export shows")
    add = group.add_argument
    add("--show", choices=_SHOWN, help="(scores; budget for a .pdf or .png)")
    repeatable(group, "--dataset", "datasets", "TITLE", "* matches any text")
    repeatable(group, "--row", "rows", "NAME", "in order, and * as above")
    add("--among", choices=("all", "models", "rules"), help="the rows that compete (all)")
    add("--columns", type=_commas, metavar="LIST", help="such as f1_task,f1_concept@100,images")
    repeatable(group, "--name", "names", "OLD=NEW", "a display name")
    add("--across", action="store_true", help="datasets side by side")
    add("--baseline", metavar="ROW", help="show paired differences from this row")
    add("--published", choices=("CLIP", "DINO"), help="add the VH-CBM paper's rows")
    add("--targets", type=_commas, metavar="LIST", help="the qualities for labels-needed")
    add("--x", choices=("budget", "labels", "images", "cost"), help="how annotation is counted")
    add("--caption", metavar="TEXT")
    add("--label", metavar="KEY", help="for LaTeX (tab:results)")
    add("--no-intervals", dest="intervals", action="store_false", help="leave out ± and bands")
    add("--no-notes", dest="notes", action="store_false", help="leave out the text under a table")


def _add_metrics(runs: Sequence[Path], metrics: Sequence[str], costly: str) -> None:
    from benchmark._common import exclusive
    from benchmark._plugins import METRICS
    from benchmark._results import Scorer, score_again

    scorer = Scorer(tuple(e for name in metrics for e in METRICS.resolve_all(name)), costly)
    for run in filter(Path.is_dir, runs):
        with exclusive(run):
            score_again(run, scorer)


def _selection(choices: dict[str, Any]) -> "Selection":
    from pydantic import ValidationError

    from benchmark.leaderboard import Selection

    budget = choices.get("budget", "all")
    if not re.fullmatch("[0-9]+|all", budget):
        raise InputError(f"--budget {budget}: give a whole number of images, or `all`")
    names = {}
    for assignment in choices.get("names", ()):
        # A row's name may hold an =, as in `knn (k=5)=Five neighbours`.
        if not (parts := re.fullmatch(r"((?:\(.*?\)|[^=])+)=(.+)", assignment, re.DOTALL)):
            raise InputError(f"--name {assignment}: write OLD=NEW, as in lp-budget=Probe")
        names[parts[1]] = parts[2]
    try:
        return Selection.model_validate(choices | {"names": names})
    except ValidationError as error:
        raise InputError(f"--{one_line(error)}") from error


def _one_file(kind: str, runs: Sequence[Path], file: Path, choices: dict[str, Any]) -> bytes:
    from benchmark._results import STORE_SUFFIX, read_records
    from benchmark.leaderboard import (
        boards_against,
        exported,
        predictions_csv,
        read_boards,
        snapshot_json,
        store_bytes,
    )

    if kind == "snapshot":
        return snapshot_json(read_records(runs)).encode()
    if kind == "export":
        default = {"show": "budget"} if file.suffix.lower() in (".pdf", ".png") else {}
        boards, strangers = (
            boards_against(runs) if choices.pop("against", "") else (read_boards(runs), [])
        )
        for line in strangers:
            print(f"note: {for_terminal(line)}", file=sys.stderr)
        return exported(boards, _selection(default | choices), file)
    if kind == "predictions":
        selection = _selection(choices)
        return predictions_csv(selection.of(read_boards(runs)), runs, selection.budget).encode()
    if file.suffix != STORE_SUFFIX:
        raise InputError(f"--store {file}: the name must end in {STORE_SUFFIX}")
    selection = _selection(choices)
    return store_bytes(selection.of(read_boards(runs)), selection)


def _into(runs: Sequence[Path], pages: Sequence[Path], overwrite: bool, check: bool = False) -> int:
    from benchmark.leaderboard import refill

    refilled = refill(pages, runs, draw=not check)
    for outcome in () if check or overwrite else refilled.values():
        for path in outcome.figures.keys() - outcome.shown_before:
            refuse_foreign(path, outcome.figures[path], was_exported)
    stale = [page for page, outcome in refilled.items() if outcome.is_stale]
    for page in stale:
        print(f"{page}: {'is stale; run this without --check' if check else 'refilled'}")
    if check:
        return int(bool(stale))
    for page, outcome in refilled.items():
        for path, content in outcome.figures.items():
            write_file(path, content)
        if page in stale:
            write_text(page, outcome.text)
    return 0


def _whole(
    runs: Sequence[Path],
    out: Path | None = None,
    figures: bool = True,
    pictures: bool = False,
    against: str = "",
    **choices: Any,
) -> None:
    from benchmark._results import output_folder, record_paths
    from benchmark.leaderboard import REPORT_FILES, report

    if out is None and not runs:
        raise InputError("name a folder for the published rows' report with --out")
    if out is None and runs[0].is_file():
        raise InputError(f"{runs[0]}: is a file, so name a folder for the report with --out")
    out = out or runs[0]
    budget = _selection(choices).budget
    for run in runs:
        if not run.is_file() and not record_paths(run):
            lack = "holds no records" if run.exists() else "no such folder"
            raise InputError(f"{run}: {lack}; give the --out folder of a run")
    with output_folder(out, REPORT_FILES):
        leaderboard = report(
            runs, out, budget=budget, figures=figures, pictures=pictures, published=bool(against)
        )
        print(for_terminal(leaderboard))
    print(f"The whole report: {out / 'index.html'}", file=sys.stderr)


def _refuse_idle_flags(output: str, choices: dict[str, Any]) -> None:
    from benchmark.leaderboard import Selection

    heeded = _CHOICES_OF.get(output, {*Selection.model_fields, "against"})
    if idle := choices.keys() - heeded:
        flag = _FLAGS.get(min(idle), min(idle))
        raise InputError(f"--{flag} does nothing for {output}; see `cbm-benchmark report --help`")


def main(
    runs: Sequence[Path],
    *,
    metrics: Sequence[str] = (),
    costly_metrics: str | None = None,
    overwrite: bool = False,
    **choices: Any,
) -> int:
    kinds = ("snapshot", "export", "store", "predictions", "into")
    kind = next((key for key in kinds if key in choices), "")
    target = choices.pop(kind, None)
    _refuse_idle_flags(f"--{kind}" if kind else "the whole report", choices)
    if not runs and kind != "into" and "against" not in choices:
        raise InputError("name the folder of a run, as in `cbm-benchmark report results`")
    if metrics or costly_metrics:
        _add_metrics(runs, metrics, costly_metrics or "last")
    if kind == "into":
        return _into(runs, target, overwrite, **choices)
    if not kind:
        _whole(runs, **choices)
        return 0
    content = _one_file(kind, runs, target, choices)
    if not overwrite:
        refuse_foreign(
            target, content, holds_records if kind in ("snapshot", "store") else was_exported
        )
    write_file(target, content)
    return 0
