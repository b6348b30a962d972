"""The values of `--set` and `--sweep`."""

import re
import tomllib
from collections.abc import Callable, Sequence
from typing import Any

from benchmark._common import InputError


def _toml_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except RecursionError as error:
        raise InputError(
            f"the setting {text[:20]}... has too many brackets inside each other"
        ) from error


def setting_value(text: str) -> Any:
    """A TOML value, or else the bare text. `none` clears a setting."""
    try:
        return _toml_value(text)
    except tomllib.TOMLDecodeError:
        return None if text.strip().lower() == "none" else text.strip()


def sweep_values(text: str) -> list[Any]:
    """Values between commas. A list or a quoted text may hold commas of its own."""
    try:
        return list(_toml_value(f"[{text}]"))
    except tomllib.TOMLDecodeError:
        return [setting_value(part) for part in text.split(",") if part.strip()]


def method_tables(
    flag: str, given: Sequence[str], parse: Callable[[str], Any]
) -> dict[str, dict[str, Any]]:
    """`METHOD.KEY=VALUE` as {method: {key: value}}."""
    tables: dict[str, dict[str, Any]] = {}
    for assignment in given:
        if not (parts := re.fullmatch(r"([^=]+)\.(\w+)\s*=(.*)", assignment.strip())):
            raise InputError(f"{flag} {assignment}: write METHOD.KEY=VALUE, as in lp-budget.c=10")
        method, key, text = parts.groups()
        if key in tables.setdefault(method, {}):
            raise InputError(
                f"{flag} {method}.{key} is given twice; to try several values, write "
                f"--sweep {method}.{key}=V1,V2"
            )
        tables[method][key] = parse(text)
    return tables


def assignments(
    given: Sequence[str], form: str, split: Callable[[str, str], tuple[str, str, str]]
) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in given:
        name, _, value = split(assignment, "=")
        if "=" not in assignment or not name:
            raise InputError(f"--set {assignment}: write {form}=VALUE")
        if values.setdefault(name, value) != value:
            raise InputError(f"--set {name}: is given twice; keep one")
    return values


def method_config(given: Sequence[str]) -> dict[str, Any]:
    """`KEY=VALUE` as {key: value}."""
    texts = assignments(given, "KEY", str.partition)
    return {key: setting_value(text) for key, text in texts.items()}
