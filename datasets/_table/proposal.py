"""What inference adds to a description, why, and what only the user can settle."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import tomlkit

from benchmark._common import InputError, raise_problems, read_text
from benchmark.datasets._table.description import Columns, Description, read_description
from benchmark.datasets._table.sheet import column_key

Key = tuple[str, ...]
Settings = Mapping[Key, object]

_UNDECIDED = "undecided"
_HEADING = """\
# Proposed by check-dataset. Lines marked CHECK are guesses; those marked CHOOSE need an answer.
# A column's role may be "concept", "left out" or "mask". docs/datasets.md lists the settings.
"""


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(toml_line((key,), each) for key, each in value.items())} }}"
    return str(tomlkit.item(value).as_string())


def toml_line(key: Key, value: object) -> str:
    return f"{tomlkit.key(list(key)).as_string()} = {_inline(value)}"


def role_setting(column: str, role: str) -> dict[Key, object]:
    if role in Columns.model_fields:
        return {("columns", role): column}
    return {("roles", column): role}


@dataclass(frozen=True)
class Doubt:
    """Two ordinary readings that give different results."""

    text: str
    """Ends in the condition under which `settings` are right."""
    settings: Settings
    otherwise: Settings = field(default_factory=dict)
    is_likely: bool = True
    """Whether a written proposal takes `settings` up, or leaves both readings as comments."""


class Proposal:
    def __init__(self, file: Path | None) -> None:
        self.file = file
        self.given = read_description(file)
        self.doubts: list[Doubt] = []
        self.notes: list[str] = []
        self._chosen: dict[Key, tuple[object, str]] = {}
        self._roles: dict[str, tuple[str, str, str]] = {}

    @property
    def description(self) -> Description:
        """What the user gave, and what was chosen."""
        # Each role that was given is among those chosen, under the table's spelling.
        settings = self.given.model_dump(exclude_unset=True, exclude={"roles"})
        for (*tables, last), (value, _) in self._chosen.items():
            place = settings
            for table in tables:
                place = place.setdefault(table, {})
            place[last] = value
        return Description.model_validate(settings)

    def choose(self, key: Key, value: object, reason: str) -> None:
        self._chosen[key] = value, reason

    def record(self, name: str, role: str, reason: str) -> None:
        """A role that needs no setting of its own."""
        self._roles[column_key(name)] = name, role, reason

    def assign(self, column: str, role: str, reason: str) -> None:
        self.record(column, role, reason)
        for key, value in role_setting(column, role).items():
            self.choose(key, value, reason)

    def role_of(self, column: str) -> str | None:
        known = self._roles.get(column_key(column))
        return known[1] if known else None

    def ask_role(self, column: str, doubt: Doubt) -> None:
        self.ask_roles([column], doubt)

    def ask_roles(self, columns: Sequence[str], doubt: Doubt) -> None:
        for column in columns:
            self.record(column, _UNDECIDED, "")
        self.doubts.append(doubt)

    def role_lines(self) -> list[str]:
        """Each column's or folder's role, and each setting that was chosen, with the reason."""
        lines = [
            f"{toml_line(key, value)}: {reason}"
            for key, (value, reason) in self._chosen.items()
            if key[0] not in ("columns", "roles", "classes")
        ]
        return lines + [
            f"{name}: {'id' if role == 'image' else role}, since {reason}"
            if role != _UNDECIDED
            else f"{name}: {role}"
            for name, role, reason in self._roles.values()
        ]

    @cached_property
    def _headers(self) -> set[Key]:
        text = read_text(self.file) if self.file else ""
        return {
            tuple(part.strip(" \"'") for part in header.split("."))
            for header in re.findall(r"(?m)^[ \t]*\[([^\[\]\n]+)\]", text)
        }

    def _where_to_add(self, settings: Settings) -> str:
        """TOML refuses a dotted key for a table that also has a header, so such a one is named."""
        lines = []
        for key, value in settings.items():
            depth = max((n for n in range(len(key)) if key[:n] in self._headers), default=0)
            under = f"  # under [{'.'.join(key[:depth])}]" if depth else ""
            lines.append(f"\n    {toml_line(key[depth:], value)}{under}")
        return "".join(lines)

    def raise_if_in_doubt(self, subject: object) -> None:
        file = self.file.name if self.file else "dataset.toml"
        problems = [
            f"{doubt.text}, put this at the top of {file}:{self._where_to_add(doubt.settings)}"
            + (f"\n  or else:{self._where_to_add(doubt.otherwise)}" if doubt.otherwise else "")
            for doubt in self.doubts
        ]
        raise_problems(subject, problems)

    def as_toml(self) -> str:
        """With dotted keys only, so that any line can be added anywhere."""
        lines = [_HEADING]
        for doubt in self.doubts:
            lines.append(f"# {'CHECK' if doubt.is_likely else 'CHOOSE'}: {doubt.text}:")
            mark = "" if doubt.is_likely else "# "
            lines += [mark + toml_line(*setting) for setting in doubt.settings.items()]
            lines += [f"# or else: {toml_line(*setting)}" for setting in doubt.otherwise.items()]
            lines.append("")
        asked = {key for doubt in self.doubts if doubt.is_likely for key in doubt.settings}
        lines += [
            f"{toml_line(key, value)}  # {reason}"
            for key, (value, reason) in self._chosen.items()
            if key not in asked
        ]
        return "\n".join(lines) + "\n"

    def write(self, folder: Path) -> Path:
        path = self.file or folder / "dataset.toml"
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(self.as_toml())
        except FileExistsError as error:
            raise InputError(f"{path}: exists already, and is kept; edit or remove it") from error
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; make its folder writable") from error
        return path
