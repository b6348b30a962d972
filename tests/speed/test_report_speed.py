"""`report` on many rows, and a `run` that has nothing left to do, each in a new process."""

import json
import random
from pathlib import Path

import pytest
from commands import ROOT, command
from generated import dataset, write_table


@pytest.fixture(scope="module")
def one_row(release, tmp_path_factory):
    """Three seeds and six budgets of 42 activations, in a format that both releases read."""
    folder = tmp_path_factory.mktemp("row")
    table = write_table(dataset("shapes3d"), folder / "table", slice(None, None, 80))
    command(release, "run", "--dataset", table, "--method=lp-budget", "--out", folder / "run")
    return [path.read_text() for path in folder.glob("run/cells/*/record.json")]


def sweep(records, rows):
    """A run's folder, as a sweep of that row would leave it."""
    draw, folder = random.Random(0), Path(f"rows{rows}")

    def moved(values, by):
        return values and [None if v is None else v + by + draw.gauss(0, 0.003) for v in values]

    for row in range(rows):
        for record in map(json.loads, records):
            record["config"]["c"] = record["changed"]["c"] = row + 1.0
            record["setup_hash"] = record["row_hash"] = f"{row:032}"
            for score in (each for step in record["steps"] for each in step["metrics"].values()):
                shift = draw.gauss(-0.05 * row / rows, 0.005)
                (score["value"],) = moved([score["value"]], shift)
                for part in ("resampled", "per_concept"):
                    score[part] = moved(score.get(part), shift)
            path = folder / "cells" / f"{row}-{record['seed']}" / "record.json"
            path.parent.mkdir(parents=True)
            path.write_text(json.dumps(record))
    return folder


def report(checkout, folder, *flags):
    out = Path(f"{folder}-{checkout.name}")
    seconds, gigabytes = command(checkout, "report", folder, "--out", out, *flags)
    return (
        seconds,
        f"{gigabytes:.2f} GB, a page of {(out / 'index.html').stat().st_size / 1e6:.1f} MB",
    )


@pytest.mark.parametrize("flags", [[], ["--no-figures"]], ids=["figures", "tables"])
def test_report_of_250_rows(note_row, release, one_row, flags):
    folder = sweep(one_row, 250)
    (theirs, their_size), (ours, size) = (report(c, folder, *flags) for c in (release, ROOT))
    note_row(theirs, ours, f"{size}, against {their_size}")
    assert Path(f"{folder}-{ROOT.name}", "leaderboard.md").read_text().count("| lp-budget") == 250


def test_report_of_ten_times_the_rows(note_row, one_row):
    """The baseline is ten times a report of 100 rows."""
    (few, _), (many, size) = (report(ROOT, sweep(one_row, rows)) for rows in (100, 1_000))
    note_row(10 * few, many, size)
    assert Path(f"rows1000-{ROOT.name}", "leaderboard.md").read_text().count("| lp-budget") == 1_000


def test_run_with_everything_finished(note_row, tmp_path):
    """The baseline is `report` on the same folder."""
    table = write_table(dataset("shapes3d"), tmp_path / "table", slice(None, None, 80))
    run = "run", "--all", "--dataset", table, "--seeds=2", "--rounds=1"
    command(ROOT, *run)
    note_row(command(ROOT, "report", "results")[0], command(ROOT, *run)[0])
    log = json.loads(Path("results/run.json").read_text())
    assert len(log["reused"]) == len(log["planned"]) > 0
