"""The order of a run: cheap cells first, so that the first table comes early."""

from collections.abc import Iterable
from dataclasses import replace

from benchmark._backbones import Weights
from benchmark._runner.execution.tasks import Cell, Context, Inspection, Stage
from benchmark._runner.execution.worker import Task
from benchmark.methods import MET_BY_EMBEDDINGS, Need


def _images(context: Context) -> int:
    return sum(context.info.sizes.values())


def waves(cells: list[Cell]) -> list[list[Cell]]:
    """Cells by what they wait for: nothing, each backbone on each dataset, a detector, pixels."""
    encoded = {cell.context for cell in cells if cell.stages}
    backbones: dict[Weights | None, int] = {}
    for cell in cells:
        if cell.stages and "backbone" in cell.weights:
            backbones.setdefault(cell.weights["backbone"], len(backbones))

    def wave(cell: Cell) -> tuple[float, int]:
        if cell.context not in encoded:
            return -1, 0
        if cell.needs & {Need.DETECTIONS, Need.PIXELS}:
            return len(backbones) + (Need.DETECTIONS not in cell.needs), 0
        encoders = (cell.weights.get(role) for role in ("backbone", "image_text"))
        latest = max(backbones.get(weights, 0) for weights in encoders)
        return latest + (Need.ZOOM in cell.needs) / 2, _images(cell.context)

    def turn(cell: Cell) -> int:
        if Need.CNN in cell.needs:
            # These are long and come last. With the longest first, the workers end together.
            return 0 if cell.record.supervision == "full" else 1
        # One seed of every method gives a table sooner than all seeds of a few.
        return cell.record.seed

    grouped: dict[tuple[float, int], list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: (wave(cell), _images(cell.context), turn(cell))):
        grouped.setdefault(wave(cell), []).append(cell)
    return list(grouped.values())


def serving_stages(cells: Iterable[Cell]) -> dict[Stage, Stage]:
    """The stage that serves each wanted one: the pass for patch tokens stores embeddings too."""
    wanted = {stage for cell in cells for stage in cell.stages}
    with_tokens = {stage: replace(stage, need=Need.PATCH_TOKENS) for stage in wanted}
    return {
        stage: tokens if stage.need == Need.IMAGE_EMBEDDINGS and tokens in wanted else stage
        for stage, tokens in with_tokens.items()
    }


def prerequisites(in_waves: list[list[Cell]], shards: int) -> dict[Task, list[Task]]:
    """Every task with those that it waits for. A wave's stages come just before its cells."""
    serving = serving_stages(cell for wave in in_waves for cell in wave)
    parts: dict[Stage, list[Task]] = {}
    after: dict[Task, list[Task]] = {}
    for wave in in_waves:
        wanted = dict.fromkeys(serving[stage] for cell in wave for stage in cell.stages)
        new = [stage for stage in wanted if stage not in parts]
        parts |= {stage: list(stage.split(shards)) for stage in new}
        for stage in new:
            # The tokens say where to zoom.
            first = parts[replace(stage, need=Need.PATCH_TOKENS)] if stage.need == Need.ZOOM else []
            after |= {part: list(first) for part in parts[stage]}
        after |= {Inspection(each): parts[each] for each in new if each.need in MET_BY_EMBEDDINGS}
        for cell in wave:
            after[cell] = [part for stage in cell.stages for part in parts[serving[stage]]]
    return after
