"""A method's settings on a dataset, the grid of a sweep, and settings that would do nothing."""

import difflib
import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from benchmark._common import InputError, digest, suggestion
from benchmark._inputs import PRESETS
from benchmark._plugins import DATASETS, METHODS, checked_config
from benchmark._runner.options import Options, Tables
from benchmark.methods import Method, about

_LARGEST_GRID = 10_000
_log = logging.getLogger("benchmark")


@dataclass(frozen=True)
class Variants:
    """One method's settings on one dataset. Each holds every field, as JSON values."""

    own_defaults: dict[str, Any]
    preset_defaults: dict[str, Any]
    configs: list[dict[str, Any]]
    swept: tuple[str, ...]


def _layered(tables: Tables, names: Sequence[str], dataset: str) -> dict[str, Any]:
    """Those given for each of `names` in turn, and then for each `name@dataset`."""
    layers = (tables.get(name + where, {}) for where in ("", f"@{dataset}") for name in names)
    return {key: value for layer in layers for key, value in layer.items()}


def variants(options: Options, name: str, method: type[Method], dataset: str) -> Variants:
    preset = dict(about(method).presets.get(options.preset, {}))
    names = [about(method).settings_of, name]
    flagged = _layered(options.settings, names, dataset)
    fixed = preset | _layered(options.config, names, dataset) | flagged
    grid = _layered(options.sweep, names, dataset)
    if both := grid.keys() & flagged.keys():
        raise InputError(f"{name}.{min(both)} is both set and swept; leave out one")
    if (size := math.prod(map(len, grid.values()))) > _LARGEST_GRID:
        raise InputError(
            f"the sweep of {name} has {size:,} settings; the limit is {_LARGEST_GRID:,}"
        )
    points = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    configs = (checked_config(name, method, fixed | point) for point in points)
    return Variants(
        own_defaults=checked_config(name, method, {}),
        # Another head is named in the row, also where a preset chose it.
        preset_defaults=checked_config(
            name, method, {k: v for k, v in preset.items() if k != "head"}
        ),
        configs=list({digest(config): config for config in configs}.values()),
        swept=tuple(grid),
    )


def _unused(target: str, *, strict: bool, why: str) -> None:
    if strict:
        raise InputError(f"the settings for {target} would do nothing: {why}")
    _log.warning("note: the settings for %s are not used: %s", target, why)


def check_targets(options: Options, methods: Collection[str], datasets: Collection[str]) -> None:
    """Refuse settings for a method or a dataset that is not in the run.

    A `config` may serve several runs, so there only what looks like a slip is refused.
    """
    known = [*methods, *METHODS.entries]
    for target in dict.fromkeys([*options.config, *options.settings, *options.sweep]):
        method, narrowed, dataset = target.partition("@")
        strict = target in options.settings or target in options.sweep
        if method not in known:
            hint = suggestion(method, known)
            raise InputError(f"settings for the unknown method {method!r}; {hint}")
        if method not in methods:
            _unused(target, strict=strict, why=f"{method} is not among the run's methods")
        elif narrowed and dataset not in datasets:
            names = [*datasets, *DATASETS.entries]
            slip = dataset not in names and difflib.get_close_matches(dataset.casefold(), names)
            why = f"the run has no dataset {dataset!r}; {suggestion(dataset, datasets)}"
            _unused(target, strict=strict or bool(slip), why=why)


def note_idle_options(options: Options, *, budgeted: bool, roles: Collection[str]) -> None:
    """Say which options no cell uses. One script may pass them to many runs, so it is no error."""
    preset = PRESETS[options.preset]
    local = options.executor == "local"
    idle = {
        "no method has a budget": ()
        if budgeted
        else ("acquisition", "budgets", "image_cost", "annotation_noise"),
        "--budgets replaces it": ("rounds",) if options.budgets and not options.quick else (),
        "no method uses a CNN": () if "cnn" in roles else ("cnn",),
        "no method uses a detector": ()
        if "detector" in roles
        else ("detector", "detector_size", "detector_images", "class_concepts"),
        "no pretrained model runs": () if roles else ("precision", "batch_size"),
        "--costly-metrics is never": ("interventions",) * (options.costly_metrics == "never"),
        "the executor is not ray": ("ray_address", "gpus_per_cell") if local else (),
        "Ray places the cells": () if local else ("devices", "jobs"),
    }
    defaults = Options(**preset)
    for why, names in idle.items():
        for name in names:
            if getattr(options, name) != getattr(defaults, name):
                _log.warning("note: --%s is not used: %s", name.replace("_", "-"), why)
