"""A method with its settings and acquisition rule, and the pretrained models that they need."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from benchmark._backbones import Weights
from benchmark._common import InputError, one_line
from benchmark._inputs import PRESETS, locate_model, role_flag
from benchmark._plugins import ACQUISITIONS, METHODS, Entry, checked_config, load_method, new_config
from benchmark.datasets import ConceptDataset
from benchmark.methods import (
    FURTHER_VIEWS,
    MET_BY_EMBEDDINGS,
    Acquisition,
    Method,
    Need,
    about,
    model_roles,
)

DEFAULT_METHOD = "vh-cbm-focus"
PRESET = PRESETS["light"]


@contextmanager
def running(name: str) -> Iterator[None]:
    """A method may be anyone's code. Its failure becomes a message that names it."""
    try:
        yield
    except (InputError, MemoryError, OSError):
        raise
    except Exception as error:
        raise InputError(
            f"the method {name} failed ({type(error).__name__}: {one_line(error)}); "
            "`check-plugin` tests a plugin, and --method chooses another"
        ) from error


def needs_of(method_class: type[Method]) -> frozenset[Need]:
    """With embeddings always, since they also find doubtful answers and similar pictures."""
    return frozenset(map(Need, method_class.needs)) | {Need.IMAGE_EMBEDDINGS}


@dataclass(frozen=True, eq=False)
class Recipe:
    name: str
    method_class: type[Method]
    config: dict[str, Any]
    """Every setting, as JSON values."""
    rule_class: type[Acquisition]
    entry: Entry

    @classmethod
    def resolve(cls, name: str, settings: Mapping[str, Any], rule: str | None = None) -> Self:
        """A key of `settings` is `KEY`, or `METHOD.KEY` as in `run`."""
        entry = METHODS.resolve(name)
        method = load_method(entry)
        if Need.TRUE_CONCEPTS in method.needs or not method.predicts_concepts:
            raise InputError(f"{entry.name} is a control that predicts no concepts; choose another")
        if Need.SUBGROUPS in method.needs:
            raise InputError(
                f"{entry.name} needs subgroups, which only `run` gives; choose another"
            )
        own = {key.removeprefix(f"{entry.name}."): value for key, value in settings.items()}
        if len(own) < len(settings):
            raise InputError(f"a setting of {entry.name} is given twice; keep one")
        config = checked_config(
            entry.name, method, {**about(method).presets.get("light", {}), **own}
        )
        rule_class = ACQUISITIONS.resolve(rule or method.acquisition).load()
        return cls(entry.name, method, config, rule_class, entry)

    def new_method(self) -> Method:
        return self.method_class(new_config(self.method_class, self.config))

    @property
    def needs(self) -> frozenset[Need]:
        return needs_of(self.method_class) | frozenset(map(Need, self.rule_class.needs))

    def weights(self, dataset: ConceptDataset, named: Mapping[str, object]) -> dict[str, Weights]:
        """The models by role: those that are `named`, or else the preset's."""
        needs, defaults = self.needs, {}
        if dataset.embeddings is None:
            with_text = needs & {Need.TEXT_EMBEDDINGS, Need.IMAGE_TEXT_MODEL}
            defaults["backbone"] = PRESET["image_text" if with_text else "self_supervised"]
        elif named.get("backbone"):
            raise InputError(f"{dataset.name}: brings its own embeddings; leave out --backbone")
        elif (needs := needs - FURTHER_VIEWS) - MET_BY_EMBEDDINGS:
            raise InputError(
                f"{self.name} needs pixels or text, and {dataset.name} has embeddings only"
            )
        defaults |= {role: PRESET[role] for role in sorted(model_roles(needs) - {"backbone"})}
        if idle := {role for role, name in named.items() if name} - defaults.keys():
            flag = role_flag(min(idle))
            raise InputError(f"{self.name} uses no {flag[2:]} here; leave out {flag}")
        return {
            role: locate_model(str(named.get(role) or default), dataset.images)
            for role, default in defaults.items()
        }
