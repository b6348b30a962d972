"""Real worker processes: the same results everywhere, and failures that stay in their cell."""

import errno
import os
import re
import runpy
import secrets
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import KNN, OTHERS, ROOT, metric_values, plugin, results, start, wait_until

import benchmark
from benchmark._common import exclusive
from benchmark._inputs import tables
from benchmark._results import read_run_log, store
from benchmark._runner import DatasetRef
from benchmark._runner.execution import shared_dataset
from benchmark.datasets import InputError, load_table

SMALL = ["--rounds=1", "--no-figures", "--costly-metrics=never"]
posix = pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")


def finished(out="results"):
    return len(list(Path(out).glob("cells/*/record.json")))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@posix
def test_a_killed_and_then_interrupted_run_goes_on_to_the_same_figures(cli, table):
    body = """def fit(self, data):
    if pathlib.Path(f'stop{data.seed}').exists():
        parent, number = map(int, pathlib.Path(f'stop{data.seed}').read_text().split())
        pathlib.Path(f'stop{data.seed}').unlink()
        pathlib.Path('worker').write_text(str(os.getpid()))
        os.kill(parent, number)
        time.sleep(100)
    super().fit(data)"""
    method = plugin("stops", body, "VhCbmActive", "vh_cbm")
    arguments = "run", "--dataset", table, "--method", method, "--seeds=3", *SMALL
    arguments += "--metric", OTHERS

    def worker_ends():
        wait_until(lambda: is_gone(int(Path("worker").read_text())), seconds=60)

    with start(*arguments, "--jobs=1") as process:
        Path("stop1").write_text(f"{process.pid} {signal.SIGKILL.value}")
        assert process.wait(300) == -signal.SIGKILL
        assert finished() == 1
        worker_ends()
    Path("stop2").write_text(f"{os.getpid()} {signal.SIGINT.value}")
    # A test run in the background ignores Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert cli(*arguments, "--jobs=1")[0] == 130
        assert finished() == 2
    finally:
        signal.signal(signal.SIGINT, before)
    worker_ends()
    assert not list(Path("results").glob(".shared-*"))
    assert cli(*arguments, "--jobs=0")[0] == cli(*arguments, "--jobs=0", "--out=serial")[0] == 0
    assert metric_values().equals(metric_values("serial"))


def test_two_devices_share_the_encoding_and_each_failure_costs_one_cell(cli):
    faults = {
        "raises": ("raise ValueError('no good')", "no good"),
        "exhausts": ("np.empty(2**60, np.uint8)", "MemoryError"),
        "dies": ("os._exit(9)", "worker died"),
        "hangs": ("time.sleep(1000)", "timed out"),
    }
    body = "def fit(self, data):\n    if pathlib.Path('broken').exists(): {}\n    super().fit(data)"
    files = [plugin(name, body.format(fault)) for name, (fault, _) in faults.items()]
    counting = OTHERS.read_text().replace(
        "        return np.stack",
        "        import os; open(f'encoded{os.getpid()}', 'a').write('.' * len(images))\n"
        "        return np.stack",
    )
    Path("encoder.py").write_text(counting)
    notebook = {"__name__": "__main__"}
    exec(KNN.read_text(), notebook)
    options = {
        "methods": [notebook["NearestNeighbours"], *files],
        "backbones": "encoder.py",
        "max_images": 100,
        "seeds": 1,
        "rounds": 0,
        "costly_metrics": "never",
        "figures": False,
    }
    Path("broken").touch()
    frame = benchmark.run(devices=["cpu", "cpu"], timeout=12, **options).set_index("method")
    for name, (_, cause) in faults.items():
        assert cause in frame.error[name]
    for name in ("raises", "hangs"):
        assert f"{name}.py" in next(Path("results/cells").glob(f"*{name}*/error.log")).read_text()
    by_workers = [f for f in Path().glob("encoded*") if f.name != f"encoded{os.getpid()}"]
    assert len(by_workers) == 2
    assert all(50 <= file.stat().st_size < 60 for file in by_workers)
    assert [stage.computed for stage in read_run_log(Path("results")).stages] == [100]

    Path("broken").unlink()
    assert benchmark.run(jobs=0, **options).error.isna().all()
    assert not list(Path().rglob("error.log"))
    serial = benchmark.run(jobs=0, out="serial", **options).set_index("method")
    assert serial.brier["knn"] == frame.brier["knn"]


def test_a_time_limit_stops_code_that_holds_the_interpreter():
    code = """
import sys
from benchmark._runner.execution import worker
worker._GRACE_SECONDS = 0.1
with worker._time_limit(0.1, sys.stdout): sum(iter(int, 1))"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120)
    assert ended.returncode == 1
    assert ended.stdout.startswith(b"Timeout")


def test_workers_map_large_arrays_and_copy_none(table, monkeypatch):
    def as_a_worker_gets(dataset, folder):
        shared = shared_dataset.SharedDataset(dataset, DatasetRef(None, table, table), tuning=False)
        Path(folder).mkdir()
        shared.share(Path(folder))
        vars(shared).update(shared.__getstate__())
        return shared

    monkeypatch.setattr(shared_dataset, "_MAPPED_FROM_BYTES", 50_000)
    dataset = load_table(table, Path("cache"))
    np.save("wide.npy", np.vstack([dataset.embeddings] * 2))
    mapped = replace(dataset, embeddings=np.load("wide.npy", mmap_mode="r")[300:])
    for folder, given in (("a", mapped), ("b", replace(dataset, embeddings=mapped.embeddings + 0))):
        got = as_a_worker_gets(given, folder).get()
        assert isinstance(got.embeddings, np.memmap)
        assert (got.embeddings == dataset.embeddings).all()
        assert "data_hash" in vars(got)
        assert len(list(Path(folder).glob("*.bin"))) == (folder == "b")
    late = as_a_worker_gets(mapped, "c")
    os.utime("wide.npy", (0, 0))
    with pytest.raises(InputError, match="has changed since the run began"):
        late.get()


def test_predictions_that_wait_on_disk_give_the_same_files(run, table, monkeypatch):
    def stored(out):
        code, _ = run("--dataset", table, "--method=vh-cbm-active", "--out", out)
        (path,) = Path(out).glob("cells/*/predictions.npz")
        assert code == 0
        return dict(np.load(path)), sorted(each.name for each in Path(out).iterdir())

    in_memory = stored("small")
    monkeypatch.setattr(tables, "SPILLED_FROM_BYTES", 1)
    np.testing.assert_equal(stored("large"), in_memory)
    assert not tables.spilled(np.ones((2, 3)), Path()).flags.owndata


def test_a_plugin_that_is_edited_during_a_run_is_not_stored_as_the_planned_one(run, table):
    body = "def fit(self, data):\n    open(__file__, 'a').write('#')\n    super().fit(data)"
    code, printed = run("--dataset", table, "--method", plugin("edits", body), "--seeds=2")
    assert code == 2
    assert "was edited after the run began" in printed
    assert results().groupby("seed").error.count().tolist() == [0, 1]


def test_a_full_disk_is_a_message_and_no_number(run, table, monkeypatch):
    def full(path, arrays):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    monkeypatch.setattr(store, "save_arrays", full)
    code, printed = run("--dataset", table, "--method", "prior")
    assert code == 1
    assert "the disk is full" in printed
    assert results().f1_concept.isna().all()


def test_a_run_that_would_fill_the_disk_is_refused_before_it_encodes(run, monkeypatch):
    usage = shutil.disk_usage(".")
    work = "--backbone", OTHERS, "--max-images=60", "--method=lp-budget+tokens"
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**6))
        assert "It would be refused" in run(*work, "--dry-run")[1]
        code, printed = run(*work)
    assert (code, "but that disk has 0.00 GB free" in printed) == (2, True)
    assert not Path("cache/images").exists()
    assert run(*work)[0] == 0
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**6))
    assert run(*work, "--seeds=2")[0] == 0, "the cached pictures need no more room"


def test_a_dry_run_counts_missing_datasets_at_their_size_and_no_finished_cell(cli, run, table):
    printed = cli("run", "--suite=paper", "--devices=7", "--dry-run")[1]
    assert all(word in printed for word in ("Time: ", "Memory: ", "devices are not here"))
    # 154,765 pictures, with 49 kB of tokens under each of two backbones, are 15 GB alone.
    assert 15 < int(re.search(r"Disk: (\d+) GB in \S+cache,", printed)[1]) <= 32
    run("--dataset", table, "--method=prior")
    assert "Nothing is left" in run("--dataset", table, "--method=prior", "--dry-run")[1]


@pytest.mark.parametrize("held", ["results.csv", "run.json", "index.html", "tables/task.csv"])
def test_a_run_goes_on_past_a_file_that_windows_will_not_replace(run, table, monkeypatch, held):
    def refusing(scratch, target):
        if target == Path("results", held).resolve():
            raise PermissionError(errno.EACCES, "Access is denied")
        return os.replace(scratch, target)  # noqa: PTH105

    run("--dataset", table, "--method=prior")
    monkeypatch.setattr(Path, "replace", refusing)
    code, printed = run("--dataset", table, "--method=lp-budget")
    assert code == 0
    assert f"{Path(held)}: is out of date, since another program has it open" in printed
    assert "lp-budget" in Path("results/leaderboard.md").read_text("utf-8")


def test_two_runs_cannot_share_an_output_folder(run, table):
    with exclusive(Path("results")):
        code, printed = run("--dataset", table, "--method", "prior")
    assert code == 2
    assert "another process is using it" in printed


@pytest.fixture
def two_ray_nodes(monkeypatch):
    # Ray then binds to loopback, as it does on machines that cannot form clusters.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_worker_niceness", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    cluster = pytest.importorskip("ray.cluster_utils").Cluster()
    example = runpy.run_path(ROOT / "docs/examples/ray_start.py")
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20}
    try:
        with example["without_api_server"]:
            cluster.add_node(include_dashboard=False, **node)
        cluster.add_node(**node)
        assert "dashboard" not in cluster.head_node.all_processes
        yield cluster.address
    finally:
        cluster.shutdown()


def test_a_two_node_ray_cluster_agrees_and_survives_a_death(cli, two_ray_nodes, tmp_path):
    assert two_ray_nodes.startswith("127.0.0.1:")
    body = f"""def fit(self, data):
    import ray
    pathlib.Path({str(tmp_path)!r}, ray.get_runtime_context().get_node_id() + '.node').touch()
    while len(list(pathlib.Path({str(tmp_path)!r}).glob('*.node'))) < 2: time.sleep(0.1)
    if data.seed == 2: os._exit(1)
    super().fit(data)"""
    method = plugin("roams", body)
    work = "--method=vh-cbm-active", "--backbone", OTHERS, "--max-images=200", "--seeds=3", *SMALL
    on_ray = "--executor=ray", "--ray-address", two_ray_nodes, "--timeout=200"
    with start("run", *work, "--method", method, *on_ray) as process:
        printed = process.communicate()[0]
    assert process.returncode == 1, printed
    assert len(list(tmp_path.glob("*.node"))) == 2, printed
    assert [stage.computed for stage in read_run_log(Path("results")).stages] == [200]
    cli("run", *work, "--jobs=0", "--precision=fp32", "--out=serial")
    rows, numbers = metric_values(), ["f1_task", "brier"]
    assert rows.error.dropna().str.contains("worker died").tolist() == [True]
    on_nodes = rows[rows.method != "roams"][numbers].reset_index(drop=True)
    assert on_nodes.equals(metric_values("serial")[numbers])
