"""Run one cell with whichever release is on the path, and print what it cost as JSON.

usage: one_cell.py TABLE METHOD OUT

The METHOD `all` is `--all`: a cell for each method that runs on embeddings.
"""

import json
import sys
import threading
import time
from pathlib import Path

import psutil
import torch


def watch_memory(peak):
    """Resident memory, less the pages of mapped files where the system reports them."""
    while True:
        memory = psutil.Process().memory_info()
        peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.05)


def main(table, method, out):
    import benchmark

    # The record then holds processor seconds, which other programs on the machine disturb less.
    time.perf_counter = time.process_time
    torch.set_num_threads(1)
    peak, started = [0], time.process_time()
    threading.Thread(target=watch_memory, args=[peak], daemon=True).start()
    options = {"seeds": 1, "jobs": 0, "figures": False, "devices": ["cpu"]}
    options |= {"all": True} if method == "all" else {"methods": [method]}
    benchmark.run(datasets=[table], out=out, **options)
    records = [json.loads(path.read_text()) for path in Path(out).glob("cells/*/record.json")]
    errors = [record["error"] for record in records if record["error"]]
    assert not errors, errors
    steps = [step for record in records for step in record["steps"]]
    seconds = {s: sum(step[f"{s}_seconds"] for step in steps) for s in ("fit", "predict", "score")}
    summary = {
        "cells": len(records),
        "seconds": seconds,
        "whole_run": time.process_time() - started,
        "gigabytes": peak[0] / 1e9,
        "metrics": {name: score["value"] for name, score in steps[-1]["metrics"].items()},
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main(*sys.argv[1:])
