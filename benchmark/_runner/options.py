"""What a run can be asked to do, and the presets that fill in the rest."""

import os
from collections.abc import Mapping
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
from benchmark._protocol import POLICIES, InterventionPlan, Protocol
from benchmark._runner.suites import find_suite


def _name_or_object(value: Any) -> Any:
    return str(value) if isinstance(value, Path | int) else value


def _several(value: Any) -> tuple[Any, ...]:
    is_table = isinstance(value, Mapping) or hasattr(value, "features") or hasattr(value, "columns")
    single = isinstance(value, str | type) or is_table or not hasattr(value, "__iter__")
    return tuple(map(_name_or_object, [value] if single else value))


def _commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _budgets(value: Any) -> tuple[int | str, ...]:
    words = [str(each) for each in _several(_commas(value))]
    for word in words:
        if word != "all" and not (word.isdecimal() and int(word) > 0):
            raise ValueError(f"{word!r} is no budget; give whole numbers of images, or all")
    numbers = sorted({int(word) for word in words if word != "all"})
    return (*numbers, "all") if "all" in words else tuple(numbers)


def _policies(value: Any) -> tuple[str, ...]:
    asked = {*map(str, _several(_commas(value))), *InterventionPlan().policies}
    if unknown := asked - {*POLICIES, "all"}:
        raise ValueError(f"no policy {min(unknown)!r}; {suggestion(min(unknown), POLICIES)}")
    return tuple(policy for policy in POLICIES if policy in asked or "all" in asked)


def _withheld(value: Any) -> int | tuple[str, ...]:
    """A number of concepts, or their names."""
    words = tuple(map(str, _several(_commas(value))))
    if len(words) == 1 and words[0].removeprefix("-").isdecimal():
        return int(words[0])
    return words


Name = Annotated[str, BeforeValidator(_name_or_object)]
Names = Annotated[tuple[str, ...], BeforeValidator(_several)]
NamesOrObjects = Annotated[tuple[Any, ...], BeforeValidator(_several)]
# Absolute, because workers need not start in the same directory.
Place = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Tables = dict[str, dict[str, Any]]
"""Settings by `METHOD` or `METHOD@DATASET`."""


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    all: bool = False
    quick: bool = False
    suite: str = ""
    datasets: NamesOrObjects = ()
    methods: NamesOrObjects = ()
    backbones: Names = ()
    metrics: NamesOrObjects = ()
    seeds: int = Field(3, ge=1, le=10_000)
    rounds: int = Field(5, ge=0, le=1_000)
    budgets: Annotated[tuple[int | Literal["all"], ...], BeforeValidator(_budgets)] = ()
    image_cost: float = Field(0.0, ge=0, allow_inf_nan=False)
    annotator: Literal["first", "second"] = "first"
    interventions: Annotated[tuple[str, ...], BeforeValidator(_policies)] = ()
    intervention_error: float = Field(InterventionPlan.error_rate, ge=0, le=1)
    max_images: int | None = Field(None, ge=10)
    validation: bool = False
    folds: int | None = Field(None, ge=2, le=100)
    positive: Name = ""
    annotation_noise: float = Field(0.0, ge=0, le=1)
    label_noise: float = Field(0.0, ge=0, lt=1)
    shift: str = ""
    shift_strength: float = Field(0.9, ge=0.5, le=1)
    withhold: Annotated[NonNegativeInt | tuple[str, ...], BeforeValidator(_withheld)] = 0
    withhold_seed: NonNegativeInt = 0
    acquisition: Annotated[Any, BeforeValidator(_name_or_object)] = None
    costly_metrics: Literal["last", "every", "never"] = "last"
    config: Tables = {}
    """May serve several runs, so it may name methods and datasets that this one lacks."""
    settings: Tables = {}
    """From `--set`, for this run alone. They replace `config`'s."""
    sweep: dict[str, dict[str, Annotated[list[Any], Field(min_length=1)]]] = {}
    select: str | None = None

    preset: Literal["light", "paper"] = "light"
    image_text: Name = ""
    self_supervised: Name = ""
    cnn: Name = ""
    detector: Name = ""
    detector_size: int | None = Field(None, ge=32, le=4_096)
    detector_images: PositiveInt | None = None
    class_concepts: Place | None = None

    data_dir: Place = Field(default_factory=lambda: Path(os.environ.get("CBM_DATA_DIR", "data")))
    cache_dir: Place = Field(default_factory=default_cache)
    out: Place = Path("results")
    download: bool = False
    fresh: bool = False
    figures: bool = True
    pictures: bool = False

    devices: Annotated[Names, BeforeValidator(_commas), Field(min_length=1)] = ("auto",)
    precision: Literal["auto", "fp32", "bf16", "int8"] = "auto"
    batch_size: PositiveInt | None = None
    executor: Literal["local", "ray"] = "local"
    jobs: NonNegativeInt | None = None
    threads: PositiveInt = 1
    timeout: PositiveFloat | None = None
    ray_address: str | None = None
    gpus_per_cell: NonNegativeFloat | None = None

    @property
    def protocol(self) -> Protocol:
        return Protocol(
            rounds=self.rounds,
            budgets=self.budgets,
            image_cost=self.image_cost,
            annotation_noise=self.annotation_noise,
            label_noise=self.label_noise,
            annotator=self.annotator,
        )

    @property
    def intervention_plan(self) -> InterventionPlan:
        return InterventionPlan(self.interventions, self.intervention_error)


def _refuse_contradictions(options: Options) -> None:
    if options.select and not options.sweep:
        raise InputError("--select has nothing to choose from; add --sweep METHOD.KEY=V1,V2")
    if options.folds and (options.select or options.validation):
        raise InputError(
            "--folds tests every image, so none is left to choose settings on; leave out --select "
            "and --validation"
        )
    if options.folds and options.shift:
        raise InputError("--shift needs a test split that it leaves alone; leave out --folds")
    if options.select and options.validation:
        raise InputError("--select scores its choice on the test split; leave out --validation")
    if (
        options.shift_strength != Options.model_fields["shift_strength"].default
        and not options.shift
    ):
        raise InputError("--shift-strength does nothing without --shift CONCEPT")
    if options.withhold_seed and not (options.withhold and isinstance(options.withhold, int)):
        raise InputError("--withhold-seed does nothing without --withhold N")
    other_rate = options.intervention_error != InterventionPlan.error_rate
    if other_rate and "erring" not in options.interventions:
        raise InputError("--intervention-error does nothing without --interventions erring")


def resolve_options(**given: Any) -> Options:
    """Options from what the user gave, then the suite or `quick`, then the preset."""
    if unknown := given.keys() - Options.model_fields.keys():
        name = min(unknown)
        raise InputError(f"no option {name!r}; {suggestion(name, Options.model_fields)}")
    suite = find_suite(str(given["suite"])) if given.get("suite") else None
    fixed = suite.options | {"download": True} if suite else {}
    preset = PRESETS.get(str((fixed | given).get("preset", "light")), {})
    defaults: dict[str, Any] = preset | fixed
    if given.get("quick"):
        backbone = given.get("self_supervised") or preset.get("self_supervised", ())
        defaults |= {"seeds": 1, "rounds": 3, "max_images": 400}
        defaults |= {"backbones": backbone, "figures": False}
    try:
        options = Options(**(defaults | given))
    except ValidationError as error:
        raise InputError(f"bad option: {one_line(error)}") from error
    if suite:
        suite.refuse_changes({key: getattr(options, key) for key in given})
    _refuse_contradictions(options)
    return options
