"""The methods that a run names, each with its acquisition rules and the models that it needs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark._common import InputError
from benchmark._plugins import ACQUISITIONS, METHODS, Entry, PluginError, load_method
from benchmark._runner.options import Options
from benchmark.datasets import ConceptDataset
from benchmark.methods import (
    MET_BY_EMBEDDINGS,
    RUN_WITHOUT_PICTURES,
    About,
    Method,
    Need,
    Supervision,
    about,
    model_roles,
)

_LABELS = frozenset({Need.TRUE_CONCEPTS, Need.SUBGROUPS})


@dataclass(frozen=True)
class Entrant:
    """A method under one acquisition rule."""

    entry: Entry
    method: type[Method]
    rule: Entry

    @property
    def needs(self) -> frozenset[Need]:
        return frozenset(map(Need, (*self.method.needs, *getattr(self.rule.load(), "needs", ()))))

    @property
    def needs_more_than_a_backbone(self) -> bool:
        return bool(self.needs - MET_BY_EMBEDDINGS - _LABELS)

    def obstacle(self, dataset: ConceptDataset, annotatable: int) -> str | None:
        if Need.SUBGROUPS in self.needs and dataset.subgroups is None:
            return "needs subgroups, and the dataset has none"
        if dataset.images is None and self.needs - RUN_WITHOUT_PICTURES - _LABELS:
            return "needs pixels or text, and the dataset has embeddings only"
        if self.method.supervision != Supervision.NONE and not annotatable:
            return "needs concept labels, and the training split has none; see `annotate`"
        return None

    def model_choices(self, dataset: ConceptDataset, options: Options) -> list[dict[str, str]]:
        """The models by role, once for each backbone that the method runs with."""
        named = {role: getattr(options, role) for role in ("image_text", "cnn", "detector")}
        named["backbone"] = options.image_text
        needs = self.needs - _LABELS
        models = {role: named[role] for role in sorted(model_roles(needs))}
        if not needs or needs - RUN_WITHOUT_PICTURES:
            return [models]
        if dataset.embeddings is not None:
            return [{}]
        backbones = options.backbones or (options.self_supervised, options.image_text)
        if "image_text" in models and not options.backbones:
            backbones = (options.self_supervised,)  # It has the other one beside it.
        return [models | {"backbone": backbone} for backbone in dict.fromkeys(backbones)]


@dataclass(frozen=True)
class Unloadable:
    name: str
    reason: str
    is_built_in: bool


def _method_and_rule(name: Any) -> tuple[Any, str | None]:
    """`METHOD/RULE`, where either may be a path with slashes of its own."""
    if not isinstance(name, str) or name in METHODS.entries or Path(name).is_file():
        return name, None
    for slash in (at for at, character in enumerate(name) if character == "/"):
        if METHODS.knows(name[:slash]):
            return name[:slash], name[slash + 1 :]
    return name if METHODS.knows(name) else name.partition("/")[0] or name, None


def _entrant(entry: Entry, paired: str | None, options: Options) -> Entrant:
    method = load_method(entry)
    budgeted = method.supervision == Supervision.BUDGET
    if paired is not None and not budgeted:
        raise InputError(f"{entry.name}/{paired}: {entry.name} has no budget for a rule to spend")
    asked = paired if paired is not None else options.acquisition if budgeted else None
    rule = ACQUISITIONS.resolve(method.acquisition if asked is None else asked)
    rule.load()
    return Entrant(entry, method, rule)


def _default_methods(options: Options) -> Iterator[str]:
    for name, entry in METHODS.entries.items():
        declared = About()
        with suppress(PluginError):  # A run that asks for a broken method reports it.
            declared = about(load_method(entry))
        if declared.is_quick or not options.quick:
            yield name
        if not (options.quick or options.acquisition):
            yield from (f"{name}/{rule}" for rule in declared.also_with)


def find_entrants(options: Options) -> tuple[list[Entrant], list[Unloadable]]:
    entrants: list[Entrant] = []
    unloadable: list[Unloadable] = []
    for given in options.methods or _default_methods(options):
        name, paired = _method_and_rule(given)
        try:
            entries = METHODS.resolve_all(name)
        except PluginError as error:
            entries = []
            unloadable.append(Unloadable(Path(str(name)).name, str(error), is_built_in=False))
        for entry in entries:
            try:
                entrants.append(_entrant(entry, paired, options))
            except PluginError as error:
                unloadable.append(Unloadable(entry.name, str(error), entry.is_built_in))
    for kind, used in (
        ("methods", {e.entry for e in entrants}),
        ("rules", {e.rule for e in entrants}),
    ):
        names = [entry.name for entry in used]
        if name := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f"two {kind} are called {name!r}; give each class its own `name`")
    return list({(each.entry, each.rule): each for each in entrants}.values()), unloadable
