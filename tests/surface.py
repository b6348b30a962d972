"""Print the installed version's public surface. A release's goes to tests/released/N.json."""

import contextlib
import dataclasses
import enum
import importlib
import inspect
import io
import json
import re

from benchmark._cli import main

PACKAGES = ("benchmark", "benchmark.datasets", "benchmark.methods", "benchmark.metrics")


def parameters(function):
    """`name`, or `name=` if it has a default, in order. Keyword-only ones start with `:`."""
    prefixes = {"KEYWORD_ONLY": ":", "VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
    return [
        prefixes.get(each.kind.name, "") + each.name + "=" * (each.default is not each.empty)
        for each in inspect.signature(function).parameters.values()
    ]


def members(name, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("benchmark")]
    fields = [field.name for field in dataclasses.fields(cls)] if is_record(cls) else []
    for member in {*fields, *(key for base in ours for key in vars(base))}:
        if not member.startswith("_"):
            value = getattr(cls, member, None)
            is_function = inspect.isfunction(value) or inspect.ismethod(value)
            yield f"{name}.{member}", parameters(value) if is_function else []


def is_record(value):
    return inspect.isclass(value) and dataclasses.is_dataclass(value)


def python_surface():
    found = {}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            found[path] = []
            if inspect.isclass(value):
                found.update(members(path, value))
            if inspect.isfunction(value) or is_record(value):
                found[path] = parameters(value)
            if isinstance(value, enum.EnumType):
                found.update({f"{path}.{member.name}": [] for member in value})
    return dict(sorted(found.items()))


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main(list(arguments))
    return text.getvalue()


def flags(command):
    usage = printed(command, "--help")
    return sorted(set(re.findall(r"^  (?:-\w, )?(--[a-z][\w-]*)", usage, re.MULTILINE)))


def commands():
    return re.findall(r"^    ([a-z][\w-]*)(?:  |$)", printed("--help"), re.MULTILINE)


if __name__ == "__main__":
    surface = python_surface() | {command: flags(command) for command in commands()}
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in surface.items())
    print("{\n" + ",\n".join(lines) + "\n}")
