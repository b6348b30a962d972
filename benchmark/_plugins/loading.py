"""A method's class and settings, once they are known to make sense."""

import dataclasses
import inspect
from pathlib import Path
from typing import Any, Literal, get_origin

from pydantic import TypeAdapter, ValidationError

from benchmark._common import InputError, one_line, suggestion
from benchmark._plugins.entry import Entry
from benchmark._plugins.hashes import files_hash
from benchmark._plugins.modules import PluginError
from benchmark.methods import Method, Need, Role, Supervision, about


def load_method(entry: Entry) -> type[Method]:
    """The class, once its declarations are known to make sense."""
    method = entry.load()
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise PluginError(f"{entry.source}: {entry.attribute} must be a subclass of Method")
    if inspect.isabstract(method):
        raise PluginError(
            f"{entry.source}: define {' and '.join(sorted(method.__abstractmethods__))}"
        )
    try:
        Supervision(method.supervision), [Need(need) for need in method.needs]
        dataclasses.asdict(method.Config())
        Role(about(method).role)
    except (AttributeError, TypeError, ValueError) as error:
        raise PluginError(
            f"{entry.source}: {one_line(error)}; `supervision` is a Supervision, `needs` a set of "
            "Need, `about` an About, and `Config` a dataclass with a default for every field"
        ) from error
    if Need.TRUE_CONCEPTS in method.needs and not entry.is_built_in:
        raise PluginError(f"{entry.source}: only the true-concepts control may read true concepts")
    files_hash(entry)  # Refuses a file that is not there.
    return method


def checked_config(name: str, method: type[Method], settings: dict[str, Any]) -> dict[str, Any]:
    """Every field of the method's config, checked and as JSON values."""
    fields = [each.name for each in dataclasses.fields(method.Config)]
    if unknown := settings.keys() - fields:
        key = min(unknown)
        raise InputError(f"{name} has no setting {key!r}; {suggestion(key, fields)}")
    adapter = TypeAdapter(method.Config)
    try:
        values = vars(adapter.validate_python(settings))
    except ValidationError as error:
        raise InputError(f"bad setting of {name}: {one_line(error)}") from error
    absolute = {k: v.resolve() if isinstance(v, Path) else v for k, v in values.items()}
    return dict(adapter.dump_python(method.Config(**absolute), mode="json"))


def declared_choices(method: type[Method]) -> list[str]:
    """The settings that are typed as a `Literal`."""
    fields = dataclasses.fields(method.Config)
    return [each.name for each in fields if get_origin(each.type) is Literal]


def new_config(method: type[Method], values: dict[str, Any], *, restoring: bool = False) -> Any:
    """The `Config` that `checked_config` described. Validators get `restoring` as their context."""
    return TypeAdapter(method.Config).validate_python(values, context=restoring)
