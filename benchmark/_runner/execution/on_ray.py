"""Tasks on a Ray cluster, whose nodes see the data, cache, plugins and output at the same paths."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from benchmark._common import InputError, one_line
from benchmark._runner.execution.executors import Executor
from benchmark._runner.execution.schedule import Agenda
from benchmark._runner.execution.worker import (
    Task,
    Work,
    lost,
    perform_in_worker,
    worker_environment,
)
from benchmark._runner.options import Options

# A worker outlives its task, and CUDA reads CUDA_VISIBLE_DEVICES only once. So Ray must leave that
# variable alone, and each task takes its GPU by number.
_EVERY_GPU_VISIBLE = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}


@dataclass(frozen=True)
class Cluster:
    nodes: Sequence[Mapping[str, float]]
    """Each one's resources, as Ray names them."""
    threads: int
    gpus_per_cell: float | None
    """None is one, if the cluster has any."""

    def __post_init__(self) -> None:
        if not any(node.get("CPU", 0) >= self.threads for node in self.nodes):
            raise InputError(f"no Ray node has {self.threads} CPUs; lower --threads")
        if not self._encoding_nodes:
            raise InputError(f"no Ray node has {self._gpus:g} GPUs; lower --gpus-per-cell")

    @property
    def _gpus(self) -> float:
        if self.gpus_per_cell is None:
            return float(any(node.get("GPU") for node in self.nodes))
        return self.gpus_per_cell

    @property
    def _encoding_nodes(self) -> list[Mapping[str, float]]:
        resource, least = ("GPU", self._gpus) if self._gpus else ("CPU", self.threads)
        return [node for node in self.nodes if node.get(resource, 0) >= least]

    @property
    def shards(self) -> int:
        if self._gpus:
            return sum(int(node["GPU"] // max(self._gpus, 1)) or 1 for node in self._encoding_nodes)
        return len(self._encoding_nodes)

    def reserved(self, work: Work) -> dict[str, float]:
        """A task on a GPU reserves no core, so that it never waits behind the other cells."""
        if self._gpus and work in (Work.ENCODING, Work.GPU_CELL):
            return {"num_cpus": 0, "num_gpus": self._gpus}
        if work == Work.ENCODING:
            return {"num_cpus": int(min(node["CPU"] for node in self._encoding_nodes))}
        return {"num_cpus": self.threads}


def assigned_device(gpu_ids: Sequence[int | str]) -> str:
    """Ray names GPUs as CUDA_VISIBLE_DEVICES does, and torch by their places in it."""
    if not gpu_ids:
        return "cpu"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return f"cuda:{visible.split(',').index(str(gpu_ids[0])) if visible else gpu_ids[0]}"


def _perform_on_node(task: Task, threads: int, timeout: float | None) -> Any:
    import ray

    return perform_in_worker(task, assigned_device(ray.get_gpu_ids()), threads, timeout)


class OnRay(Executor):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            import ray
        except ImportError as error:
            raise InputError("--executor ray needs Ray; `pip install '.[ray]'`") from error
        if not options.ray_address:
            raise InputError("--executor ray needs --ray-address, as HOST:PORT or auto")
        self._ray, self._is_connected = ray, False
        # This machine says nothing of the nodes' hardware.
        self.precision = "fp32" if options.precision == "auto" else options.precision

    @cached_property
    def _cluster(self) -> Cluster:
        options = self._options
        try:
            self._ray.init(
                options.ray_address,
                runtime_env={"env_vars": worker_environment(options.threads) | _EVERY_GPU_VISIBLE},
                logging_level="ERROR",
            )
        except (ConnectionError, RuntimeError, ValueError, self._ray.exceptions.RayError) as error:
            raise InputError(
                f"no Ray cluster at {options.ray_address} ({one_line(error)}); start one, "
                "or correct --ray-address and the cluster's token"
            ) from error
        self._is_connected = True
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        return Cluster(nodes, options.threads, options.gpus_per_cell)

    def shards(self) -> int:
        return self._cluster.shards

    def run(self, agenda: Agenda) -> Iterator[tuple[Task, Any]]:
        # Without max_calls=0, Ray ends a GPU's worker after every task.
        remote = self._ray.remote(max_retries=0, max_calls=0)(_perform_on_node)
        running = {}
        while agenda.is_active():
            while task := agenda.first():
                agenda.start(task)
                self._share(task.data)
                reserved = self._cluster.reserved(task.work)
                threads = reserved["num_cpus"] or self._options.threads
                running[remote.options(**reserved).remote(task, threads, self._timeout(task))] = (
                    task
                )
            (finished,), _ = self._ray.wait(list(running))
            task = running.pop(finished)
            try:
                outcome = self._ray.get(finished)
            except self._ray.exceptions.RayError as error:
                outcome = lost(task, error)
            yield from agenda.finish(task, outcome)

    def close(self) -> None:
        if self._is_connected:
            self._ray.shutdown()
        super().close()
