"""Which task runs next, and where. It knows a machine by its description alone."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any

from benchmark._runner.execution.worker import Failure, Task, Work

_BYTES_PER_WORKER = 3 * 2**30
_MOST_CPU_WORKERS = 8
_FOR_A_GPU = (Work.ENCODING, Work.GPU_CELL)


class Agenda:
    """Tasks in the order of their urgency, each with the tasks that it waits for."""

    def __init__(
        self, after: Mapping[Task, Collection[Task]], on_start: Callable[[Task], None] | None = None
    ) -> None:
        self._after, self._on_start = after, on_start
        self._tasks = list(after)
        self._places = {task: place for place, task in enumerate(after)}
        self._graph = TopologicalSorter(after)
        self._graph.prepare()
        self._failures: dict[Task, Failure] = {}
        self._ready: dict[Work, list[int]] = {work: [] for work in Work}
        self._release()

    def is_active(self) -> bool:
        return self._graph.is_active()

    def first(self, kinds: Iterable[Work] = Work) -> Task | None:
        """The most urgent task of these kinds that waits for nothing."""
        places = [self._ready[work][0] for work in kinds if self._ready[work]]
        return self._tasks[min(places)] if places else None

    def start(self, task: Task) -> None:
        """`task` is one that `first` gave."""
        heapq.heappop(self._ready[task.work])
        if self._on_start:
            self._on_start(task)

    def finish(self, task: Task, outcome: Any) -> list[tuple[Task, Any]]:
        """The task with its outcome, and then those that its failure leaves nothing to run on."""
        if isinstance(outcome, Failure):
            self._failures[task] = replace(outcome, is_inherited=True)
        self._graph.done(task)
        return [(task, outcome), *self._release()]

    def _release(self) -> list[tuple[Task, Any]]:
        blocked = []
        for task in self._graph.get_ready():
            if failure := next(filter(None, map(self._failures.get, self._after[task])), None):
                blocked += self.finish(task, failure)
            else:
                heapq.heappush(self._ready[task.work], self._places[task])
        return blocked


@dataclass(frozen=True)
class Machine:
    cores: int
    free_memory: int
    devices: Sequence[str] = ("cpu",)
    """Those that the pretrained models run on."""

    @property
    def gpus(self) -> int:
        return sum(device != "cpu" for device in self.devices)

    def default_workers(self, threads: int) -> int:
        """Never fewer than the same machine would have without its GPUs."""
        fitting = min(self.cores // threads, self.free_memory // _BYTES_PER_WORKER)
        return max(len(self.devices), min(fitting, _MOST_CPU_WORKERS + self.gpus))


@dataclass(frozen=True)
class Assignment:
    task: Task
    worker: int
    device: str
    threads: int


class Schedule:
    """The first workers have one device each. Any worker fits cells on the CPU.

    Cells get `threads` each however many run at once, and a device by their declaration alone. So
    their arithmetic, and with it every metric, does not depend on what else is running.
    """

    def __init__(self, machine: Machine, workers: int | None, threads: int) -> None:
        self.workers = workers or machine.default_workers(threads)
        self._machine = replace(machine, devices=machine.devices[: self.workers])
        self._threads = threads
        self._running: dict[int, Assignment] = {}

    @property
    def shards(self) -> int:
        return len(self._machine.devices)

    def assign(self, agenda: Agenda) -> Iterator[Assignment]:
        """Start a task on each idle worker that can take one."""
        for worker in range(self.workers):
            if worker not in self._running and (task := self._next(worker, agenda)):
                agenda.start(task)
                self._running[worker] = self._placed(task, worker)
                yield self._running[worker]

    def release(self, assignment: Assignment) -> None:
        del self._running[assignment.worker]

    def _device(self, worker: int) -> str | None:
        return self._machine.devices[worker] if worker < self.shards else None

    def _next(self, worker: int, agenda: Agenda) -> Task | None:
        device = self._device(worker)
        if not self._machine.gpus:
            # Encoding takes every core, so it waits for the running cells, and later cells for it.
            task = agenda.first()
            encodes = task is not None and task.work == Work.ENCODING
            alike = all((a.task.work == Work.ENCODING) == encodes for a in self._running.values())
            return task if alike and (device or not encodes) else None
        if device in (None, "cpu"):
            return agenda.first([Work.CELL, Work.CHORE, *[Work.ENCODING] * bool(device)])
        if self.workers == self._machine.gpus:
            return agenda.first()
        return agenda.first(_FOR_A_GPU) or agenda.first()

    def _placed(self, task: Task, worker: int) -> Assignment:
        device = (task.work in _FOR_A_GPU and self._device(worker)) or "cpu"
        threads = self._threads
        if task.work == Work.ENCODING and device == "cpu":
            threads = max(self._machine.cores // self.shards, 1)
        return Assignment(task, worker, device, threads)
