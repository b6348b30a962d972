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

from benchmark._common import InputError, one_line, suggestion
from benchmark._inputs import PRESETS, default_cache
from benchmark._plugins import METHODS
from benchmark._protocol import POLICIES, InterventionPlan, Protocol

_CONTROLS = ("prior", "class-lookup", "black-box", "true-concepts")
_QUICK_METHODS = (*_CONTROLS, "vh-cbm-active", "vh-cbm-random", "lp-budget", "lp-all")


def _names(value: Any) -> Any:
    return [str(name) for name in ([value] if isinstance(value, str | Path) else value)]


def _commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _budgets(value: Any) -> tuple[int | str, ...]:
    words = [str(each) for each in ([value] if isinstance(value, int) else _commas(value))]
    for word in words:
        if word != "all" and not (word.isdecimal() and int(word) > 0):
            raise ValueError(f"{word!r} is no budget; give whole numbers of images, or all")
    numbers = sorted({int(word) for word in words if word != "all"})
    return (*numbers, "all") if "all" in words else tuple(numbers)


def _policies(value: Any) -> tuple[str, ...]:
    asked = {*_commas(value), *InterventionPlan().policies}
    for name in asked - {*POLICIES, "all"}:
        raise ValueError(f"no policy {name!r}; {suggestion(name, POLICIES)}")
    return tuple(policy for policy in POLICIES if policy in asked or "all" in asked)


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
    budgets: Annotated[tuple[int | Literal["all"], ...], BeforeValidator(_budgets)] = ()
    image_cost: float = Field(0.0, ge=0, allow_inf_nan=False)
    annotator: Literal["first", "second"] = "first"
    interventions: Annotated[tuple[str, ...], BeforeValidator(_policies)] = ()
    intervention_error: float = Field(InterventionPlan.error_rate, ge=0, le=1)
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

    @property
    def protocol(self) -> Protocol:
        return Protocol(
            rounds=self.rounds,
            budgets=self.budgets,
            image_cost=self.image_cost,
            annotation_noise=self.annotation_noise,
            annotator=self.annotator,
        )

    @property
    def intervention_plan(self) -> InterventionPlan:
        return InterventionPlan(self.interventions, self.intervention_error)


def resolve_options(**given: Any) -> Options:
    """Options from what the user gave, then `quick`, then the preset."""
    preset = PRESETS.get(given.get("preset", "light"), {})
    defaults = dict(preset)
    if given.get("quick"):
        backbone = given.get("self_supervised") or preset.get("self_supervised")
        defaults |= {"seeds": 1, "rounds": 3, "max_images": 400}
        defaults |= {
            "methods": [name for name in _QUICK_METHODS if name in METHODS.entries],
            "backbones": backbone,
            "figures": False,
        }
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
