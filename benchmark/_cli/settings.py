"""The values of `--set` and `--sweep`."""

import re
import tomllib
from collections.abc import Callable, Sequence
from typing import Any

from benchmark._common import InputError


def setting_value(text: str) -> Any:
    """A TOML value, or else the bare text. `none` clears a setting."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return None if text.strip().lower() == "none" else text.strip()


def sweep_values(text: str) -> list[Any]:
    """Values between commas. A list or a quoted text may hold commas of its own."""
    try:
        return list(tomllib.loads(f"values = [{text}]")["values"])
    except tomllib.TOMLDecodeError:
        return [setting_value(part) for part in text.split(",") if part.strip()]


def method_tables(
    flag: str, assignments: Sequence[str], parse: Callable[[str], Any]
) -> dict[str, dict[str, Any]]:
    """`METHOD.KEY=VALUE` as {method: {key: value}}."""
    tables: dict[str, dict[str, Any]] = {}
    for assignment in assignments:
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
