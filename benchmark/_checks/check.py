"""`check-plugin`: the contract that every plugin passes, as the built-ins do."""

from collections.abc import Callable, Iterator

from benchmark._checks.method_checks import Check, MethodChecks, NotOfferedError
from benchmark._checks.other_checks import (
    acquisition_checks,
    dataset_checks,
    encoder_checks,
    metric_checks,
)
from benchmark._common import one_line
from benchmark._plugins import (
    ACQUISITIONS,
    DATASETS,
    ENCODERS,
    METHODS,
    METRICS,
    Entry,
    PluginError,
    Registry,
    load_method,
    place_of,
    split_file,
)
from benchmark._protocol import ContractError
from benchmark.datasets import ConceptDataset


def _failure(error: Exception, check: Check, source: str) -> str:
    kind = "" if isinstance(error, ContractError) else type(error).__name__
    cause = ": ".join(filter(None, [place_of(error, source), kind, one_line(error)]))
    return f"{cause}. Fix: {check.remedy}"


def _entries(name: str, kind: Registry) -> list[Entry]:
    file, wanted = split_file(name)
    if file is not None:
        return [e for e in kind.in_file(file) if wanted in ("", e.name, e.attribute)]
    return [kind.entries[name]] if name in kind.entries else []


def check_plugin(
    name: str,
    not_offered: Callable[[str, str, str], None] | None = None,
    load_dataset: Callable[[Entry], ConceptDataset] | None = None,
) -> Iterator[tuple[str, str, str | None]]:
    """For all that a file defines, or a registered name: the plugin, a check, and any failure.

    An optional ability that a method lacks passes nothing: it goes to `not_offered`, with the
    reason. Datasets are checked if `load_dataset` is given.
    """
    makers: list[tuple[Registry, Callable[[Entry], list[Check]]]] = [
        (METHODS, lambda entry: MethodChecks(load_method(entry)).all()),
        (ACQUISITIONS, acquisition_checks),
        (ENCODERS, encoder_checks),
        (DATASETS, lambda entry: dataset_checks(entry, load_dataset) if load_dataset else []),
        (METRICS, metric_checks),
    ]
    found = [(entry, make) for kind, make in makers for entry in _entries(name, kind)]
    if not found:
        if not METHODS.knows(name):
            METHODS.resolve(name)  # Says which name may be meant.
        raise PluginError(f"{name}: defines no plugin; subclass Method, as docs/plugins.md shows")
    for entry, make in found:
        for check in make(entry):
            try:
                check.run()
            except NotOfferedError as reason:
                if not_offered is not None:
                    not_offered(entry.name, check.name, str(reason))
            except Exception as error:
                yield entry.name, check.name, _failure(error, check, entry.source)
            else:
                yield entry.name, check.name, None
