import os

import baselines
import numpy as np
import pandas as pd
from generated import SIZES, dataset, seconds

import benchmark as suite

BUDGETS = range(40, 341, 60)


def write_table(data, folder, rows=slice(None)):
    folder.mkdir()
    columns = {"image": data.ids, "label": data.labels, "split": data.split}
    for concept, values in zip(data.schema.concepts, data.concepts.T, strict=True):
        columns[concept.name] = np.array(concept.values)[values]
    pd.DataFrame(columns)[rows].to_csv(folder / "labels.csv", index=False)
    np.save(folder / "embeddings.npy", data.embeddings[rows])
    return folder


def test_grid(against, tmp_path):
    """4 datasets, 2 backbones, 2 rules, 3 seeds. CBM_GRID=sixth has 1 backbone and 1 seed.

    The baseline is the SVGP training alone, so it understates the sum of all baselines.
    """
    backbones, seeds = (1, 1) if os.environ.get("CBM_GRID") == "sixth" else (2, 3)
    names = [(name, backbone) for name in SIZES for backbone in range(backbones)]
    folders = [
        write_table(dataset.__wrapped__(*each), tmp_path / "{}{}".format(*each)) for each in names
    ]
    schemas = [dataset(name).schema for name in SIZES]
    took = 2 * backbones * seeds * sum(baselines.svgp_round(s, n) for s in schemas for n in BUDGETS)
    methods = ["vh-cbm-active", "vh-cbm-random"]
    rows = against(
        lambda: suite.run(datasets=folders, methods=methods, seeds=seeds, out=tmp_path / "out"),
        took,
        rounds=1,
        note=lambda rows: f"{len(rows) // len(BUDGETS)} cells",
    )
    assert len(rows) == len(folders) * 2 * seeds * len(BUDGETS) and rows.error.isna().all()


def test_two_workers(against, tmp_path):
    table = write_table(dataset("derma"), tmp_path / "derma")

    def run(jobs):
        options = {"methods": "vh-cbm-random", "seeds": 12, "figures": False}
        return suite.run(datasets=table, jobs=jobs, out=tmp_path / str(jobs), **options)

    took, alone = seconds(lambda: run(1))
    assert against(lambda: run(2), took, rounds=1).brier.equals(alone.brier)


def test_overhead_of_a_thousand_cells(against, tmp_path):
    """The baseline is the time that the cells spend fitting, predicting and scoring."""
    from benchmark._results.records import read_records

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
