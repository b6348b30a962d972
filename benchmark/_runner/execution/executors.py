"""Where tasks run: in this process, in local workers, or on a Ray cluster."""

import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any, TypeVar

import loky
import psutil

from benchmark._common import InputError, one_line
from benchmark._runner.execution.shared_dataset import SharedDataset
from benchmark._runner.execution.worker import (
    Task,
    follow_parent,
    lost,
    perform,
    perform_in_worker,
    warm_up,
    worker_environment,
)
from benchmark._runner.options import Options

_BYTES_PER_WORKER = 3 * 2**30
_MOST_DEFAULT_WORKERS = 8
_SCRATCH_PREFIX = ".shared-"
T = TypeVar("T", bound=Task)


class Executor(ABC):
    precision: str

    def __init__(self, options: Options) -> None:
        self._options = options
        self._scratch: Path | None = None

    def shards(self) -> int:
        """How many devices or nodes can each take a part of one stage."""
        return 1

    def share(self, data: SharedDataset) -> None:
        """Make a dataset available to the workers. The output folder must be locked."""
        if self._scratch is None:
            for left_by_a_kill in self._options.out.glob(f"{_SCRATCH_PREFIX}*"):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
            self._scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=self._options.out))
        data.share(self._scratch)

    @abstractmethod
    def run(self, tasks: Sequence[T], *, stages: bool) -> Iterator[tuple[T, Any]]:
        """Each task with its result or `Failure`, as it finishes.

        Cells get `--threads` each however many run at once, so their arithmetic, and with it
        every metric, is the same under any executor. Stages get a whole machine's cores.
        """

    def close(self) -> None:
        """Stop whatever is still running."""
        if self._scratch is not None:
            shutil.rmtree(self._scratch, ignore_errors=True)


class _InProcess(Executor):
    """For debuggers. It cannot survive a crash or enforce a time-out."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        if options.timeout or len(options.devices) > 1:
            raise InputError("--timeout and several --devices need workers; leave out --jobs 0")
        from benchmark._backbones import choose_runtime

        runtime = choose_runtime(options.devices[0], options.precision)
        self._device, self.precision = runtime.device, runtime.precision

    def run(self, tasks: Sequence[T], *, stages: bool) -> Iterator[tuple[T, Any]]:
        threads = loky.cpu_count() if stages else self._options.threads
        return ((task, perform(task, self._device, threads)) for task in tasks)

    def share(self, data: SharedDataset) -> None:
        pass


class _Local(Executor):
    """A one-process pool per slot, because a death takes down every task of the pool it is in."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._pools: dict[int, Any] = {}
        # When there is sure to be work, the workers import torch while the run is planned.
        early = options.fresh or not (options.out / "run.json").exists()
        if early:
            self._start(0).submit(warm_up)
        try:
            self._choose_devices(options)
        except BaseException:
            self.close()
            raise
        for slot in range(1, self._jobs if early else 0):
            self._start(slot).submit(warm_up)

    def _choose_devices(self, options: Options) -> None:
        from benchmark._backbones import choose_runtime

        runtimes = [choose_runtime(name, options.precision) for name in options.devices]
        precisions = {runtime.precision for runtime in runtimes}
        self.precision = precisions.pop() if len(precisions) == 1 else "fp32"
        self._devices = [runtime.device for runtime in runtimes]
        self._jobs = options.jobs or len(runtimes)
        if self._devices == ["cpu"] and not options.jobs:
            by_memory = psutil.virtual_memory().available // _BYTES_PER_WORKER
            by_cores = loky.cpu_count() // options.threads
            self._jobs = max(1, min(by_cores, by_memory, _MOST_DEFAULT_WORKERS))

    def shards(self) -> int:
        return min(len(self._devices), self._jobs)

    def _start(self, slot: int) -> Any:
        environment = worker_environment(self._options.threads)
        self._pools[slot] = loky.ProcessPoolExecutor(
            1, initializer=follow_parent, initargs=(os.getpid(),), env=environment
        )
        return self._pools[slot]

    def _submit(self, slot: int, task: Task, threads: int, timeout: float | None) -> Future[Any]:
        device = self._devices[slot % len(self._devices)]
        if slot in self._pools:
            try:
                return self._pools[slot].submit(perform_in_worker, task, device, threads, timeout)  # type: ignore[no-any-return]
            except loky.BrokenProcessPool:
                self._pools[slot].shutdown(kill_workers=True)
        self._start(slot)
        return self._submit(slot, task, threads, timeout)

    def run(self, tasks: Sequence[T], *, stages: bool) -> Iterator[tuple[T, Any]]:
        idle = list(range(self.shards() if stages else self._jobs))
        threads = max(loky.cpu_count() // len(idle), 1) if stages else self._options.threads
        timeout = None if stages else self._options.timeout
        waiting = list(reversed(tasks))
        running = dict[Future[Any], tuple[int, T]]()
        finished: list[tuple[T, Any]] = []
        while waiting or running or finished:
            # The workers get their next tasks first, since the caller may stop to write a report.
            while waiting and idle:
                slot, task = idle.pop(0), waiting.pop()
                running[self._submit(slot, task, threads, timeout)] = slot, task
            yield from finished
            finished = []
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                slot, task = running.pop(future)
                idle.append(slot)
                error = future.exception()
                finished.append((task, future.result() if error is None else lost(task, error)))

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)
        super().close()


class _Ray(Executor):
    """Every node must see the data, cache, plugins and output at the same paths."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            import ray
        except ImportError as error:
            raise InputError("--executor ray needs Ray; `pip install '.[ray]'`") from error
        if not options.ray_address:
            raise InputError("--executor ray needs --ray-address, as HOST:PORT or auto")
        self._ray, self._connected = ray, False
        self._device = "cuda" if options.gpus_per_cell else "cpu"
        # This machine says nothing of the nodes' hardware.
        self.precision = "fp32" if options.precision == "auto" else options.precision

    def _connect(self) -> None:
        options = self._options
        try:
            self._ray.init(
                options.ray_address,
                runtime_env={"env_vars": worker_environment(options.threads)},
                logging_level="ERROR",
            )
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(
                f"no Ray cluster at {options.ray_address} ({one_line(error)}); start one, "
                "or correct --ray-address"
            ) from error
        self._connected = True
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        wanted = {"CPU": options.threads, "GPU": options.gpus_per_cell}
        self._nodes = [n for n in nodes if all(n.get(k, 0) >= v for k, v in wanted.items())]
        if not self._nodes:
            raise InputError(f"no Ray node has {wanted}; lower --threads or --gpus-per-cell")

    def shards(self) -> int:
        if not self._connected:
            self._connect()
        if gpus := self._options.gpus_per_cell:
            return sum(int(node["GPU"] // max(gpus, 1)) or 1 for node in self._nodes)
        return len(self._nodes)

    def run(self, tasks: Sequence[T], *, stages: bool) -> Iterator[tuple[T, Any]]:
        options = self._options
        if not self._connected:
            self._connect()
        cores = int(min(node["CPU"] for node in self._nodes))
        threads = cores if stages and not options.gpus_per_cell else options.threads
        remote = self._ray.remote(num_cpus=threads, num_gpus=options.gpus_per_cell, max_retries=0)
        call = remote(perform_in_worker).remote
        timeout = None if stages else options.timeout
        running = {call(task, self._device, threads, timeout): task for task in tasks}
        while running:
            (finished,), _ = self._ray.wait(list(running))
            task = running.pop(finished)
            try:
                outcome = self._ray.get(finished)
            except self._ray.exceptions.RayError as error:
                outcome = lost(task, error)
            yield task, outcome

    def close(self) -> None:
        if self._connected:
            self._ray.shutdown()
        super().close()


def make_executor(options: Options) -> Executor:
    if options.executor == "ray":
        return _Ray(options)
    return _InProcess(options) if options.jobs == 0 else _Local(options)
