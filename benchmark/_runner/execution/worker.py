"""Running one task so that whatever goes wrong stays inside it."""

import faulthandler
import gc
import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, Protocol, TextIO

import psutil
from tqdm import tqdm

from benchmark._common import InputError, collecting_seldom, describe_error
from benchmark._runner.execution.shared_dataset import SharedDataset

_GRACE_SECONDS = 5


class Work(Enum):
    """What a task uses, which decides where it runs on one machine and on Ray."""

    ENCODING = "a GPU, or else all cores"
    GPU_CELL = "a GPU, or else a cell's threads"
    CELL = "a cell's threads"
    CHORE = "a cell's threads, without its time limit"


class Task(Protocol):
    @property
    def work(self) -> Work: ...

    @property
    def data(self) -> SharedDataset: ...

    @property
    def log(self) -> Path: ...

    def execute(self, device: str) -> Any: ...


@dataclass(frozen=True)
class Failure:
    message: str
    traceback: str = ""
    bad_input: bool = False
    is_inherited: bool = False
    """Whether it is that of a task that this one waited for."""


def worker_environment(threads: int) -> dict[str, str]:
    # Left to itself, glibc returns every large tensor to the system and faults it in again.
    tuning = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
    # loky would restart a worker that has grown by 300 MB, which any model does.
    tuning["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"
    quiet = {"TOKENIZERS_PARALLELISM": "false", "HF_HUB_DISABLE_TELEMETRY": "1"}
    return (
        tuning
        | quiet
        | {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "MKL", "OPENBLAS")}
    )


def follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a stopped worker would leak.

    def watch() -> None:
        # Not by our own parent's id: on Windows a launcher stands between, and the id outlives it.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def warm_up() -> None:
    """Slow imports, which are no part of any task's time or time limit."""
    import sklearn.cluster
    import sklearn.linear_model  # noqa: F401
    import torch._dynamo  # noqa: F401 (the first optimiser would import it, inside a timed fit)

    import benchmark._runner.execution.tasks  # noqa: F401


@cache
def warm_up_worker() -> None:
    """The libraries' objects stay, so the garbage collector need never walk them."""
    with collecting_seldom():
        warm_up()
    gc.freeze()


def perform(task: Task, device: str, threads: int) -> Any:
    """The task's result, or a `Failure`."""
    import torch
    from threadpoolctl import threadpool_limits

    from benchmark._backbones import on_device

    warm_up()
    before = torch.get_num_threads()
    try:
        with on_device(device), threadpool_limits(threads):
            torch.set_num_threads(threads)
            return task.execute(device)
    except (Exception, SystemExit) as error:
        return Failure(describe_error(error), traceback.format_exc(), isinstance(error, InputError))
    finally:
        torch.set_num_threads(before)
        if device.startswith("cuda"):
            torch.cuda.empty_cache()  # On Ray, another worker may get this GPU next.


@contextmanager
def _time_limit(seconds: float, log: TextIO) -> Iterator[None]:
    """Past it, write every thread's stack and end the process."""

    def give_up() -> None:
        print("Timeout", file=log, flush=True)
        faulthandler.dump_traceback(log)
        os._exit(1)

    timer = threading.Timer(seconds, give_up)
    timer.start()
    # This one also stops code that never releases the interpreter lock. It is only the second
    # choice, because it reads stacks while they change, and can crash halfway through them.
    faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, file=log, exit=True)
    try:
        yield
    finally:
        timer.cancel()
        faulthandler.cancel_dump_traceback_later()


def perform_in_worker(task: Task, device: str, threads: int, timeout: float | None) -> Any:
    """As `perform`. A crash or a time-out ends the process, leaving the stack in the task's log."""
    warm_up_worker()
    task.log.parent.mkdir(parents=True, exist_ok=True)
    with task.log.open("w") as log, _time_limit(timeout, log) if timeout else nullcontext():
        faulthandler.enable(log)
        try:
            outcome = perform(task, device, threads)
        finally:
            faulthandler.disable()
    task.log.unlink()
    return outcome


def lost(task: Task, error: BaseException) -> Failure:
    """Why a worker never answered."""
    stack = task.log.read_text(errors="replace") if task.log.exists() else ""
    if stack.startswith("Timeout"):
        return Failure("timed out; raise --timeout", stack)
    if isinstance(error, OSError):
        return Failure(describe_error(error), stack)
    if isinstance(error, pickle.PicklingError):
        return Failure("its classes cannot be sent to a worker; pass jobs=0", str(error.__cause__))
    return Failure("its worker died: killed, crashed or out of memory", f"{stack}\n{error}")
