"""What a run can be asked to do, and the presets that fill in the rest."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from benchmark._common import InputError, one_line
from benchmark._inputs import PRESETS, default_cache

_QUICK_METHODS = ("prior", "vh-cbm-active", "vh-cbm-random", "lp-budget", "lp-all")


def _names(value: Any) -> Any:
    return [str(name) for name in ([value] if isinstance(value, str | Path) else value)]


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
# Absolute, because workers need not start in the same directory.
Place = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    all: bool = False
    quick: bool = False
    datasets: Names = ()
    methods: Names = ()
    backbones: Names = ()
    metrics: Names = ()
    seeds: int = Field(3, ge=1, le=10_000)
    rounds: int = Field(5, ge=0, le=1_000)
    max_images: int | None = Field(None, ge=10)
    validation: bool = False
    annotation_noise: float = Field(0.0, ge=0, le=1)
    acquisition: str | None = None
    costly_metrics: Literal["last", "every", "never"] = "last"
    config: dict[str, dict[str, Any]] = {}

    preset: Literal["light", "paper"] = "light"
    image_text: str = ""
    self_supervised: str = ""
    cnn: str = ""
    detector: str = ""
    detector_size: int | None = Field(None, ge=32, le=4_096)
    detector_images: PositiveInt | None = None
    class_concepts: Place | None = None

    data_dir: Place = Field(default_factory=lambda: Path(os.environ.get("CBM_DATA_DIR", "data")))
    cache_dir: Place = Field(default_factory=default_cache)
    out: Place = Path("results")
    download: bool = False
    fresh: bool = False
    figures: bool = True

    devices: Names = ("auto",)
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    executor: Literal["local", "ray"] = "local"
    jobs: NonNegativeInt | None = None
    threads: PositiveInt = 1
    timeout: PositiveFloat | None = None
    ray_address: str | None = None
    gpus_per_cell: NonNegativeFloat = 0.0


def resolve_options(**given: Any) -> Options:
    """Options from what the user gave, then `quick`, then the preset."""
    preset = PRESETS.get(given.get("preset", "light"), {})
    defaults = dict(preset)
    if given.get("quick"):
        backbone = given.get("self_supervised") or preset.get("self_supervised")
        defaults |= {"seeds": 1, "rounds": 3, "max_images": 400}
        defaults |= {"methods": _QUICK_METHODS, "backbones": backbone, "figures": False}
    try:
        options = Options(**(defaults | given | {"config": given.get("config", {})}))
    except ValidationError as error:
        raise InputError(f"bad option: {one_line(error)}") from error
    return options


def method_settings(options: Options, method: str, dataset: str) -> dict[str, Any]:
    """The preset's, then those given for a `+cal` row's base, the method, and `method@dataset`."""
    names = dict.fromkeys([method.removesuffix("+cal"), method])
    layers = [PRESETS[options.preset]["config"].get(method, {})]
    layers += [
        options.config.get(name + where, {}) for where in ("", f"@{dataset}") for name in names
    ]
    return {key: value for layer in layers for key, value in layer.items()}
