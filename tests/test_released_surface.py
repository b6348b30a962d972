"""A program written against a release's functions, classes, arguments or flags keeps working."""

import json

import pytest
import surface
from support import ROOT

RELEASES = sorted((ROOT / "tests/released").glob("*.json"))
# Users define it under any parameter name, and only the protocol calls it, by position.
DEFINED_BY_USERS = {"benchmark.methods.Acquisition.choose"}


def breaks(old, new):
    """Why a call that fits the parameters `old` might not fit `new`."""
    names = {each.strip(":="): each for each in new}
    positional = [each.rstrip("=") for each in new if each[0] not in ":*"]
    for place, each in enumerate(old):
        name = each.strip(":=")
        if name not in names:
            yield f"{name} is gone"
        elif each[0] not in ":*" and positional[place : place + 1] != [name]:
            yield f"{name} has moved"
        elif each.endswith("=") and not names[name].endswith("="):
            yield f"{name} has lost its default"
    for name in names.keys() - {each.strip(":=") for each in old}:
        if not names[name].endswith("=") and name[0] != "*":
            yield f"{name} is new and required"


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (["a", "b=", ":c=", ":d="], []),
        (["a", "b="], ["c is gone"]),
        (["a", ":b=", ":c="], ["b has moved"]),
        (["a", "b", ":c="], ["b has lost its default"]),
        (["a", "b=", ":c=", ":d"], ["d is new and required"]),
    ],
)
def test_each_kind_of_break_is_noticed(new, reason):
    assert list(breaks(["a", "b=", ":c="], new)) == reason


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_nothing_released_is_lost(release):
    now, lost = surface.python_surface(), []
    for name, old in json.loads(release.read_text()).items():
        if not name.startswith("benchmark."):
            lost += [f"{name} {flag}" for flag in set(old) - set(surface.flags(name))]
        elif name not in now:
            lost.append(name)
        elif name not in DEFINED_BY_USERS:
            lost += [f"{name}: {reason}" for reason in breaks(old, now[name])]
    assert not lost, "\n".join(lost)
