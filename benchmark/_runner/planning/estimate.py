"""What cells and their stages will take: time, memory and disk. The constants are rough fits."""

import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from benchmark._backbones import MOST_TOKEN_BYTES, Runtime, is_downloaded
from benchmark._common import InputError
from benchmark._inputs import MODEL_COSTS, TYPICAL_MODEL, ModelCost, mapped_table_bytes
from benchmark._runner.execution.schedule import Machine
from benchmark._runner.execution.tasks import Cell, Stage
from benchmark._runner.execution.waves import serving_stages
from benchmark._runner.execution.worker import Work
from benchmark.methods import MET_BY_EMBEDDINGS, READ_TOKENS, Need

GIGABYTE = 1e9
_SHARE_OF_MATRIX_RATE = 0.7
_DECODED_PER_CORE_SECOND = 100
_STEP_SECONDS, _SECONDS_PER_VALUE = 0.6, 2.5e-6
_WORKER_BYTES, _BYTES_PER_VALUE = 1.2e9, 400
_RECORD_BYTES_PER_STEP = 60_000
_NATIVE_SIDE, _EPOCHS = 224, 12


def _model(name: str) -> ModelCost:
    return MODEL_COSTS.get(name, TYPICAL_MODEL)


def _values(cell: Cell) -> int:
    extent = cell.context.extent
    return extent.images * (extent.activations + extent.classes)


def _budgets(cell: Cell) -> list[int]:
    train = cell.context.extent.train
    budgets = cell.record.protocol.steps(train) if cell.record.supervision == "budget" else [train]
    return budgets[-1:] if cell.record.config.get("last_budget_only") else budgets


def _fitting_seconds(cell: Cell) -> float:
    """The costly metrics count as one more budget."""
    steps = cell.context.folds * (len(_budgets(cell)) + 1)
    return steps * (_STEP_SECONDS + _SECONDS_PER_VALUE * _values(cell))


def _operations(stage: Stage, pictures: int) -> float:
    cost, side = _model(stage.weights.name), stage.context.detector.size
    scale = (side / cost.side) ** 2 if side and stage.need == Need.DETECTIONS else 1
    return pictures * cost.operations * scale


def _fine_tuning(cell: Cell) -> float:
    """Operations. A training step takes three forward passes, and every image is predicted."""
    if Need.CNN not in cell.needs:
        return 0
    config, context = cell.record.config, cell.context
    images = context.data.get().images
    native = min(images.open(0).size) if images and context.is_present else _NATIVE_SIDE
    side = config.get("size") or min(max(native, 64), _NATIVE_SIDE)
    epochs = config.get("epochs", _EPOCHS)
    passes = sum(3 * epochs * budget + 2 * context.extent.images for budget in _budgets(cell))
    cost = _model(cell.weights["cnn"].name)
    return float(context.folds * passes * cost.operations * (side / cost.side) ** 2)


def _uncached(stage: Stage) -> int:
    context = stage.context
    if stage.need in (Need.CNN, Need.TEXT_EMBEDDINGS):
        return 0
    if stage.need == Need.DETECTIONS:
        return min(context.extent.train, context.detector.images or context.extent.train)
    if not (context.is_present and stage.weights.revision):
        return context.extent.images
    role = "cnn" if stage.need == Need.CNN_FEATURES else "backbone"
    features = context.models({role: stage.weights}, "cpu").features(role)
    images = context.data.get().images
    assert images is not None
    missing = len(features.missing(images.digests, stage.need in READ_TOKENS))
    if stage.need != Need.ZOOM:
        return missing
    if missing:
        return len(images)
    tokens = features.tokens(images)
    zoomed = () if tokens is None else features.zoomed(images, tokens).digests
    return len(features.missing(zoomed, tokens=True))


def _row_bytes(stage: Stage) -> list[int]:
    """What a picture takes in each array that the stage stores."""
    cost = _model(stage.weights.name)
    if stage.need == Need.DETECTIONS:
        return [20 * stage.context.extent.activations]
    tokens = [cost.token_bytes or MOST_TOKEN_BYTES] * (stage.need in READ_TOKENS)
    return [4 * cost.dimensions, *tokens]


def matrix_rate(runtime: Runtime) -> float:
    """The operations a second of one core or one GPU, measured now."""
    import torch
    from threadpoolctl import threadpool_limits

    side = 1_024 if runtime.device == "cpu" else 4_096
    matrix = torch.ones(side, side, dtype=runtime.dtype, device=runtime.device)
    times = []
    with threadpool_limits(1):
        for _ in range(4):
            started = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            times.append(time.perf_counter() - started)
    return 2 * side**3 / min(times)


@dataclass(frozen=True)
class Estimate:
    cells: Collection[Cell]
    pictures: dict[Stage, int]
    """Those that each stage has yet to compute."""

    @classmethod
    def of(cls, cells: Collection[Cell]) -> "Estimate":
        stages = dict.fromkeys(serving_stages(cells).values())
        return cls(cells, {stage: _uncached(stage) for stage in stages})

    def seconds(self, machine: Machine, workers: int, rate: float) -> tuple[float, float]:
        """For the pretrained models, whose devices have this `matrix_rate`, and for the rest."""
        rate *= _SHARE_OF_MATRIX_RATE
        encoding = sum(_operations(*each) for each in self.pictures.items()) / rate
        fine_tuning = sum(map(_fine_tuning, self.cells)) / rate
        decoding = sum(self.pictures.values()) / _DECODED_PER_CORE_SECOND / machine.cores
        fitting = sum(map(_fitting_seconds, self.cells))
        at_once = max(min(workers, len(self.cells)), 1)
        if machine.gpus:
            return max((encoding + fine_tuning) / machine.gpus, decoding), fitting / at_once
        return encoding / machine.cores + decoding + fine_tuning / at_once, fitting / at_once

    def memory(self, workers: int) -> float:
        """Bytes, with the largest cells in all workers and the largest model in one."""
        cells = sorted(_WORKER_BYTES + _BYTES_PER_VALUE * _values(cell) for cell in self.cells)
        on_gpu = (cell.weights.values() for cell in self.cells if cell.work == Work.GPU_CELL)
        loaded = [stage.weights for stage, count in self.pictures.items() if count]
        loaded += [weights for own in on_gpu for weights in own]
        return sum(cells[-workers:]) + max((_model(w.name).size for w in loaded), default=0)

    def disk(self) -> dict[Path, float]:
        """The further bytes in the cache, in the output and among the downloaded models."""
        from huggingface_hub.constants import HF_HUB_CACHE

        needed = defaultdict[Path, float](float)
        for stage, count in self.pictures.items():
            needed[stage.context.cache] += count * sum(_row_bytes(stage))
        for cache in list(needed):
            encoded = (
                stage for stage in self.pictures if stage.need in {*MET_BY_EMBEDDINGS, Need.ZOOM}
            )
            sizes = [each.context.extent.images * sum(_row_bytes(each)) for each in encoded]
            needed[cache] += mapped_table_bytes(cache, sizes)
        for cell in self.cells:
            extent = cell.context.extent
            by_step = extent.test * (9 * extent.activations + 4 * extent.classes)
            needed[cell.context.out] += len(_budgets(cell)) * (by_step + _RECORD_BYTES_PER_STEP)
        for name in {stage.weights.name for stage in self.pictures} & MODEL_COSTS.keys():
            needed[Path(HF_HUB_CACHE)] += 0 if is_downloaded(name) else MODEL_COSTS[name].size
        return {folder: size for folder, size in needed.items() if size}


def _existing(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if each.exists())


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(_existing(folder)).free


def gigabytes(size: float) -> str:
    return f"{size / GIGABYTE:,.{0 if size >= 10 * GIGABYTE else 2}f} GB"


def shortages(needed: dict[Path, float]) -> Iterable[str]:
    """Folders on one disk share its room."""
    disks: dict[int, list[Path]] = {}
    for folder in needed:
        disks.setdefault(_existing(folder).stat().st_dev, []).append(folder)
    for folders in disks.values():
        if sum(map(needed.__getitem__, folders)) > (free := free_bytes(folders[0])):
            parts = " and ".join(f"{gigabytes(needed[each])} in {each}" for each in folders)
            yield f"the run needs about {parts}, but that disk has {gigabytes(free)} free"


def refuse_unless_room(cells: Collection[Cell]) -> None:
    if lacking := list(shortages(Estimate.of(cells).disk())):
        raise InputError(
            f"{'; '.join(lacking)}. Free some, move --cache-dir, --out or HF_HOME, or run fewer "
            "datasets at once"
        )
