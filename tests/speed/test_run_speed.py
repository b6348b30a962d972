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
