"""A whole experiment in one TOML file: options at the top, then a table for each method."""

from pathlib import Path
from typing import Any

from benchmark._common import InputError, read_toml, suggestion
from benchmark._plugins import DATASETS, METHODS
from benchmark._runner.options import Options, resolve_options

_PLACES = ("out", "data_dir", "cache_dir", "class_concepts")
_MAY_NAME_FILES = (
    *("datasets", "methods", "backbones", "metrics", "acquisition"),
    *("image_text", "self_supervised", "cnn", "detector"),
)


def _beside(folder: Path, value: Any) -> Any:
    """A name that is a file or a folder beside the experiment, as a path from here."""
    if isinstance(value, list):
        return [_beside(folder, item) for item in value]
    if not isinstance(value, str) or not value:
        return value
    file = value[: value.index(".py") + 3] if ".py" in value else value
    is_name = value in DATASETS.entries or value in METHODS.entries
    return str(folder / value) if (folder / file).exists() and not is_name else value


def _option_name(file: Path, key: str) -> str:
    """A flag's own spelling will do: `max-images` or `method`."""
    name = key.replace("-", "_")
    for spelling in (name, f"{name}s"):
        if spelling in Options.model_fields:
            return spelling
    raise InputError(
        f"{file}: {key!r} is no option of run; {suggestion(name, Options.model_fields)} "
        "A method's settings go under [METHOD]"
    )


def _pairs(tables: Any) -> list[tuple[str, str]]:
    """Each method and key. Anything but tables has none, and is refused with the other options."""
    named = tables.items() if isinstance(tables, dict) else ()
    return [(method, key) for method, table in named if isinstance(table, dict) for key in table]


def _read(file: Path) -> dict[str, Any]:
    given: dict[str, Any] = {}
    tables: dict[str, Any] = {}
    for key, value in read_toml(file).items():
        if isinstance(value, dict) and key != "sweep":
            named = value if key == "config" else {key: value}
            if twice := named.keys() & tables.keys():
                name = min(twice)
                raise InputError(f"{file}: has both [{name}] and [config.{name}]; merge them")
            tables |= named
            continue
        if (name := _option_name(file, key)) in given:
            raise InputError(f"{file}: {name} is given twice; remove one")
        given[name] = value
    if {"rounds", "budgets"} <= given.keys():
        raise InputError(f"{file}: has both rounds and budgets; remove one")
    for method, key in _pairs(tables):
        # In TOML every key below a table's heading belongs to the table.
        if key in ("datasets", "methods", "backbones"):
            raise InputError(f"{file}: {key} is under [{method}]; move it above the tables")
        if (method, key) in _pairs(given.get("sweep")):
            raise InputError(f"{file}: {method}.{key} is both set and swept; remove one")
    return given | {"config": tables}


def experiment_options(**given: Any) -> Options:
    """As `resolve_options`, where `config` may be a TOML file. What is `given` comes first."""
    if not isinstance(given.get("config"), str | Path):
        return resolve_options(**given)
    file = Path(given.pop("config")).expanduser()
    stored = _read(file)
    folder = file.parent
    for name in stored.keys() & _PLACES:
        stored[name] = folder / Path(str(stored[name])).expanduser()
    for name in stored.keys() & _MAY_NAME_FILES:
        stored[name] = _beside(folder, stored[name])
    if "rounds" in given:
        stored.pop("budgets", None)
    for method, key in _pairs(stored.get("sweep")):
        if {(method, key), (method.partition("@")[0], key)} & {*_pairs(given.get("settings"))}:
            del stored["sweep"][method][key]
    try:
        return resolve_options(**(stored | given))
    except InputError as error:
        raise InputError(f"{error} (with the options of {file})") from error
