import pandas as pd
from commands import ROOT, command
from generated import dataset, seconds, write_table

import benchmark as suite


def test_two_workers(against, tmp_path):
    table = write_table(dataset("derma"), tmp_path / "derma")

    def run(jobs):
        options = {"methods": "vh-cbm-random", "seeds": 12, "figures": False}
        return suite.run(datasets=table, jobs=jobs, out=tmp_path / str(jobs), **options)

    took, alone = seconds(lambda: run(1))
    assert against(lambda: run(2), took, rounds=1).brier.equals(alone.brier)


def test_overhead_of_a_thousand_cells(against, tmp_path):
    """The baseline is the time that the cells spend fitting, predicting and scoring."""
    from benchmark._results import read_records

    table = write_table(dataset("derma"), tmp_path / "derma", slice(None, None, 100))
    options = {
        "methods": "prior",
        "seeds": 1_000,
        "rounds": 0,
        "costly_metrics": "never",
        "jobs": 1,
    }
    took, rows = seconds(
        lambda: suite.run(datasets=table, out=tmp_path / "out", figures=False, **options)
    )
    steps = [record.steps[0] for record in read_records([tmp_path / "out"])]
    work = sum(step.fit_seconds + step.predict_seconds + step.score_seconds for step in steps)
    against(
        lambda: suite.run(datasets=table, out=tmp_path / "out", figures=False, **options),
        work,
        rounds=1,
        note=lambda _: (
            f"a repeat; the first run took {took:.1f} s, {took - work:.0f} ms a cell extra"
        ),
    )
    assert len(rows) == 1_000


def test_the_readmes_run(note_row, release):
    """From an empty cache, on the rows that both have. Then the rest, for the whole time."""

    def run(checkout, name, *flags):
        places = "--dataset=shapes-mini", f"--out={name}", f"--cache-dir={name}-cache"
        seconds, _ = command(checkout, "run", *places, *flags)
        rows = pd.read_csv(f"{name}/results.csv")
        return seconds, rows.groupby(["method", "backbone", "budget"]).roc_auc_concept.mean()

    theirs, expected = run(release, "theirs", "--all")
    methods = [f"--method={name}" for name in expected.index.unique("method")]
    ours, found = run(ROOT, "ours", *methods)
    rest, everything = run(ROOT, "ours", "--all")
    change = (found - expected).dropna()
    note = f"AUC moves by {change.min():.3f} to {change.max():.3f}; {rest:.0f} s for the other rows"
    note_row(theirs, ours, note)
    assert set(expected.index) <= set(found.index) <= set(everything.index)
