"""Real worker processes: the same results everywhere, and failures that stay in their cell."""

import errno
import os
import signal
from pathlib import Path

import psutil
import pytest
from support import OTHERS, metric_values, plugin, results, start, wait_until

from benchmark._results import store as _store

WORK = ["--method=vh-cbm-active", "--method=lp-budget", "--seeds=3", "--rounds=1", "--no-figures"]


def finished(out="results"):
    return len(list(Path(out).glob("cells/*/record.json")))


def gone(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def heed_ctrl_c():
    """A test run in the background ignores the signal, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_serial_parallel_killed_and_interrupted_runs_agree(cli, table):
    assert cli("run", "--dataset", table, *WORK, "--jobs=0", "--out=serial")[0] == 0
    for stop, code in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)):
        before = finished()
        with start("run", "--dataset", table, *WORK, "--jobs=1", preexec_fn=heed_ctrl_c) as process:
            wait_until(lambda before=before: finished() > before)
            workers = psutil.Process(process.pid).children()
            process.send_signal(stop)
            assert process.wait(60) == code
            wait_until(lambda workers=workers: gone(workers))
            assert "Traceback" not in process.stdout.read()
    assert cli("run", "--dataset", table, *WORK, "--jobs=2")[0] == 0
    assert metric_values().equals(metric_values("serial"))


def test_each_kind_of_failure_costs_one_cell(cli, table):
    faults = {
        "raises": "raise ValueError('no good')",
        "exhausts": "np.empty(2**60, np.uint8)",
        "dies": "os.kill(os.getpid(), signal.SIGKILL)",
        "hangs": "any(pathlib.Path(str(n)).suffix for n in iter(int, 1))",
        "locks": "sum(iter(int, 1))",
    }
    body = "def fit(self, data):\n    if pathlib.Path('broken').exists(): {}\n    super().fit(data)"
    methods = [f"--method={plugin(name, body.format(fault))}" for name, fault in faults.items()]
    arguments = "run", "--dataset", table, *methods, "--method=prior", "--seeds=1", "--rounds=0"
    Path("broken").touch()
    code, printed = cli(
        *arguments, "--jobs=2", "--timeout=15", "--no-figures", "--costly-metrics=never"
    )
    errors = results().set_index("method").error.fillna("")
    assert code == 1 and "0 (1 failed)" in printed and errors["prior"] == ""
    for name, cause in zip(
        faults, ("no good", "MemoryError", "worker died", "timed out", "timed out"), strict=True
    ):
        assert cause in errors[name]
    for name in ("raises", "hangs", "locks"):
        assert f"{name}.py" in next(Path("results/cells").glob(f"*{name}*/error.log")).read_text()
    Path("broken").unlink()
    code, printed = cli(*arguments, "--jobs=0", "--no-figures", "--costly-metrics=never")
    assert (
        code == 0
        and "6 cells, 1 of them already" in printed
        and not list(Path().rglob("error.log"))
    )


def test_a_full_disk_is_a_message_and_no_number(run, table, monkeypatch):
    def full(path, arrays):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    monkeypatch.setattr(_store, "save_arrays", full)
    code, printed = run("--dataset", table, "--method", "prior")
    assert code == 1 and "the disk is full" in printed and results().f1_concept.isna().all()


def test_two_runs_share_a_cache_and_encode_once():
    counting = OTHERS.read_text().replace(
        "        return np.stack",
        "        open('encoded', 'a').write('.' * len(images))\n        return np.stack",
    )
    Path("encoder.py").write_text(counting)
    arguments = "--backbone=encoder.py", "--method=lp-all", "--method=lp-budget", "--max-images=300"
    small = "--seeds=1", "--rounds=0", "--jobs=0", "--no-figures", "--costly-metrics=never"
    runs = [start("run", *arguments, *small, "--out", out) for out in "ab"]
    assert [(run.communicate()[0], run.returncode)[1] for run in runs] == [0, 0]
    assert len(Path("encoded").read_text()) == 300 and metric_values("a").equals(metric_values("b"))


def test_two_runs_cannot_share_an_output_folder(run, table):
    with _store.exclusive(Path("results")):
        code, printed = run("--dataset", table, "--method", "prior")
    assert code == 2 and "another process is using it" in printed


@pytest.fixture
def two_ray_nodes(monkeypatch):
    # Ray then binds to loopback, as it does on machines that cannot form clusters.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_worker_niceness", "0")
    cluster = pytest.importorskip("ray.cluster_utils").Cluster()
    # The head's API server asks cloud metadata addresses where it runs, even with usage
    # reporting and the dashboard off. Tasks do not need it, so it is never started.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20}
    try:
        cluster.add_node(include_dashboard=False, **node)
        cluster.add_node(**node)
        assert "dashboard" not in cluster.head_node.all_processes
        yield cluster.address
    finally:
        cluster.shutdown()


def test_a_two_node_ray_cluster_agrees_and_survives_a_death(cli, table, two_ray_nodes, tmp_path):
    assert two_ray_nodes.startswith("127.0.0.1:")
    body = f"""def fit(self, data):
    import ray
    pathlib.Path({str(tmp_path)!r}, ray.get_runtime_context().get_node_id() + '.node').touch()
    while len(list(pathlib.Path({str(tmp_path)!r}).glob('*.node'))) < 2: time.sleep(0.1)
    if data.seed == 2: os._exit(1)
    super().fit(data)"""
    on_ray = "--executor=ray", "--ray-address", two_ray_nodes, "--timeout=90"
    with start(
        "run", "--dataset", table, "--method", plugin("roams", body), *WORK, *on_ray
    ) as process:
        printed = process.communicate()[0]
    assert process.returncode == 1 and len(list(tmp_path.glob("*.node"))) == 2, printed
    cli("run", "--dataset", table, *WORK, "--jobs=0", "--out=serial")
    rows = metric_values()
    assert rows.error.dropna().str.contains("worker died").tolist() == [True]
    numbers = ["f1_task", "brier", "disentanglement", "anec_5"]
    assert (
        rows[rows.method != "roams"][numbers]
        .reset_index(drop=True)
        .equals(metric_values("serial")[numbers])
    )
