"""Where tasks run: in this process, or in workers on this machine."""

import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

import loky
import psutil

from benchmark._common import InputError
from benchmark._runner.execution.schedule import Agenda, Assignment, Machine, Schedule
from benchmark._runner.execution.shared_dataset import SharedDataset
from benchmark._runner.execution.worker import (
    Task,
    Work,
    follow_parent,
    lost,
    perform,
    perform_in_worker,
    warm_up_worker,
    worker_environment,
)
from benchmark._runner.options import Options

_SCRATCH_PREFIX = ".shared-"


def this_machine(options: Options) -> tuple[Machine, str]:
    """Its description, and the precision that its devices have in common."""
    from benchmark._backbones import choose_runtime

    runtimes = [choose_runtime(name, options.precision) for name in options.devices]
    precisions = {runtime.precision for runtime in runtimes}
    devices = [runtime.device for runtime in runtimes]
    machine = Machine(loky.cpu_count(), psutil.virtual_memory().available, devices)
    return machine, precisions.pop() if len(precisions) == 1 else "fp32"


class Executor(ABC):
    precision: str

    def __init__(self, options: Options) -> None:
        self._options = options
        self._scratch: Path | None = None

    @abstractmethod
    def shards(self) -> int:
        """How many devices or nodes can each take a part of one stage."""

    @abstractmethod
    def run(self, agenda: Agenda) -> Iterator[tuple[Task, Any]]:
        """Each task with its result or `Failure`, as it ends. The output folder must be locked."""

    def _share(self, data: SharedDataset) -> None:
        if self._scratch is None:
            for left_by_a_kill in self._options.out.glob(f"{_SCRATCH_PREFIX}*"):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
            self._scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=self._options.out))
        data.share(self._scratch)

    def _timeout(self, task: Task) -> float | None:
        return self._options.timeout if task.work in (Work.CELL, Work.GPU_CELL) else None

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
        machine, self.precision = this_machine(options)
        self._schedule = Schedule(machine, 1, options.threads)

    def shards(self) -> int:
        return 1

    def run(self, agenda: Agenda) -> Iterator[tuple[Task, Any]]:
        from benchmark._protocol import own_random_state

        while agenda.is_active():
            (next_up,) = self._schedule.assign(agenda)
            with own_random_state():
                outcome = perform(next_up.task, next_up.device, next_up.threads)
            self._schedule.release(next_up)
            yield from agenda.finish(next_up.task, outcome)


class _Local(Executor):
    """A one-process pool per worker, because a death takes down every task of the pool it is in."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._pools: dict[int, Any] = {}
        # When there is sure to be work, the workers import torch while the run is planned.
        early = options.fresh or not (options.out / "run.json").exists()
        if early:
            self._start(0).submit(warm_up_worker)
        try:
            machine, self.precision = this_machine(options)
        except BaseException:
            self.close()
            raise
        self._schedule = Schedule(machine, options.jobs, options.threads)
        for worker in range(1, self._schedule.workers if early else 0):
            self._start(worker).submit(warm_up_worker)

    def shards(self) -> int:
        return self._schedule.shards

    def _start(self, worker: int) -> Any:
        environment = worker_environment(self._options.threads)
        self._pools[worker] = loky.ProcessPoolExecutor(
            1, initializer=follow_parent, initargs=(os.getpid(),), env=environment
        )
        return self._pools[worker]

    def _submit(self, assignment: Assignment) -> Future[Any]:
        task, worker = assignment.task, assignment.worker
        self._share(task.data)
        arguments = task, assignment.device, assignment.threads, self._timeout(task)
        if worker in self._pools:
            try:
                return self._pools[worker].submit(perform_in_worker, *arguments)  # type: ignore[no-any-return]
            except loky.BrokenProcessPool:
                self._pools[worker].shutdown(kill_workers=True)
        self._start(worker)
        return self._submit(assignment)

    def run(self, agenda: Agenda) -> Iterator[tuple[Task, Any]]:
        running: dict[Future[Any], Assignment] = {}
        finished: list[tuple[Task, Any]] = []
        while agenda.is_active() or finished:
            # The workers get their next tasks first, since the caller may stop to write a report.
            running |= {self._submit(each): each for each in self._schedule.assign(agenda)}
            yield from finished
            finished = []
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                assignment = running.pop(future)
                self._schedule.release(assignment)
                error = future.exception()
                outcome = future.result() if error is None else lost(assignment.task, error)
                finished += agenda.finish(assignment.task, outcome)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(kill_workers=True)
        super().close()


def make_executor(options: Options) -> Executor:
    if options.executor == "ray":
        from benchmark._runner.execution.on_ray import OnRay

        return OnRay(options)
    return _InProcess(options) if options.jobs == 0 else _Local(options)
