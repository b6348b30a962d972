"""The schedule on described machines, with a clock that only counts."""

import heapq
import random
from dataclasses import dataclass
from itertools import count

import pytest

from benchmark._runner import resolve_options
from benchmark._runner.execution.on_ray import Cluster, assigned_device
from benchmark._runner.execution.schedule import Agenda, Machine, Schedule
from benchmark._runner.execution.waves import waves
from benchmark._runner.execution.worker import Failure, Work
from benchmark._runner.planning.plan import Planner
from benchmark.datasets import InputError

GB = 2**30
GPU_SPEED = 20
"""In cores."""


@dataclass(eq=False)
class Job:
    work: Work
    seconds: float = 1


def simulate(machine, after, workers=None):
    """Each assignment with its start and its end."""
    schedule, agenda = Schedule(machine, workers, 1), Agenda(after)
    now, running, history, ties = 0, [], [], count()
    while agenda.is_active():
        for each in schedule.assign(agenda):
            end = now + each.task.seconds / (each.threads if each.device == "cpu" else GPU_SPEED)
            heapq.heappush(running, (end, next(ties), each))
            history.append((each, now, end))
        now, _, ended = heapq.heappop(running)
        schedule.release(ended)
        agenda.finish(ended.task, None)
    return history


def a_run(shards=1, seed=0):
    """Three datasets, each with its encoding, its cells and some fine-tuning."""
    draw, after = random.Random(seed), {}
    for _ in range(3):
        seconds = draw.uniform(50, 3_000)
        encoding = [Job(Work.ENCODING, seconds / shards) for _ in range(shards)]
        after |= {job: [] for job in encoding}
        after |= {Job(Work.CELL, draw.uniform(1, 30)): encoding for _ in range(draw.randint(9, 90))}
    return after | {Job(Work.GPU_CELL, draw.uniform(50, 200)): [] for _ in range(6)}


def running_at(history, moment):
    return [each for each, start, end in history if start <= moment < end]


@pytest.mark.parametrize(
    ("cores", "memory", "gpus", "workers"),
    [(16, 128, 0, 8), (16, 128, 1, 9), (2, 16, 1, 2), (16, 10, 1, 3), (2, 16, 4, 4), (4, 1, 0, 1)],
)
def test_default_workers(cores, memory, gpus, workers):
    devices = [f"cuda:{n}" for n in range(gpus)] or ["cpu"]
    assert Machine(cores, memory * GB, devices).default_workers(threads=1) == workers


def test_the_cores_fit_cells_while_the_gpus_encode():
    history = simulate(Machine(16, 128 * GB, ["cuda:0", "cuda:1"]), a_run(shards=2))
    for each, *_ in history:
        assert (each.device == "cpu") == (each.task.work == Work.CELL)
    moments = [sorted(a.device for a in running_at(history, start)) for _, start, _ in history]
    assert ["cpu"] * 8 + ["cuda:0", "cuda:1"] in moments
    assert all(devices.count("cuda:0") <= 1 for devices in moments)


def test_without_a_gpu_encoding_has_every_core_to_itself_and_cells_come_first():
    after = a_run()
    history = simulate(Machine(4, 64 * GB), after)
    assert [each.task for each, *_ in sorted(history, key=lambda e: e[1])] == list(after)
    assert {sum(a.threads for a in running_at(history, t)) for _, t, _ in history} == {4}


@pytest.mark.parametrize("workers", [None, 1, 3])
@pytest.mark.parametrize("cores", [1, 2, 8, 16])
def test_no_run_is_slower_for_having_a_gpu(cores, workers):
    for seed in range(10):
        after = a_run(seed=seed)
        without, with_one = (
            simulate(Machine(cores, 128 * GB, [device]), after, workers)
            for device in ("cpu", "cuda:0")
        )
        assert max(end for *_, end in with_one) <= max(end for *_, end in without)
        ends = {each.task: end for each, _, end in with_one}
        assert len(ends) == len(with_one) == len(after)
        assert all(ends[job] <= start for each, start, _ in with_one for job in after[each.task])


def test_a_failed_shard_fails_only_what_waits_for_it():
    first, second, waiting, other = (
        Job(Work.ENCODING),
        Job(Work.ENCODING),
        *map(Job, [Work.CELL] * 2),
    )
    agenda = Agenda({first: [], second: [], waiting: [first, second], other: [second]})
    agenda.start(first)
    agenda.start(second)
    assert agenda.finish(first, Failure("no")) == [(first, Failure("no"))]
    assert agenda.finish(second, 1) == [(second, 1), (waiting, Failure("no", is_inherited=True))]
    assert agenda.first() is other


def test_one_seed_of_every_method_comes_first_and_the_longest_fine_tuning_before_the_rest():
    methods = ["cbm-budget", "cbm-full", "lp-budget", "lp-all"]
    options = resolve_options(methods=methods, backbones="some/model", seeds=2, max_images=20)
    planner = Planner(options, "fp32", dry=True)
    planner.add_datasets(["shapes-mini"])
    order = [cell.record.method for wave in waves(planner.plan.cells) for cell in wave]
    assert order == [*["lp-budget", "lp-all"] * 2, *["cbm-full"] * 2, *["cbm-budget"] * 2]


def test_which_cells_ask_for_a_gpu():
    def asking(**options):
        planner = Planner(resolve_options(all=True, max_images=20, **options), "fp32", dry=True)
        planner.add_datasets(["shapes-mini"])
        return {cell.record.method for cell in planner.plan.cells if cell.work == Work.GPU_CELL}

    assert asking() == {"cbm-budget", "cbm-full"}
    in_the_paper = asking(preset="paper", settings={"vh-cbm-active": {"solver": "svgp"}})
    assert in_the_paper == {"cbm-budget", "cbm-full", "vlg-cbm", "vlg-cbm+cal", "vh-cbm-active"}


def test_ray_reserves_by_the_same_declaration():
    nodes = [{"CPU": 16, "GPU": 4}, {"CPU": 8}]
    mixed, without = (Cluster(nodes, 2, gpus) for gpus in (None, 0))
    on_a_gpu, on_cores = {"num_cpus": 0, "num_gpus": 1}, {"num_cpus": 2}
    assert list(map(mixed.reserved, Work)) == [on_a_gpu, on_a_gpu, on_cores, on_cores]
    assert list(map(without.reserved, Work)) == [{"num_cpus": 8}, on_cores, on_cores, on_cores]
    assert (mixed.shards, without.shards) == (4, 2)
    with pytest.raises(InputError, match="no Ray node has 8 GPUs"):
        Cluster(nodes, 2, 8)


def test_a_reused_ray_worker_takes_the_gpu_of_its_task(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert [assigned_device(ids) for ids in ([], [2])] == ["cpu", "cuda:2"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2")
    assert assigned_device(["2"]) == "cuda:1"
