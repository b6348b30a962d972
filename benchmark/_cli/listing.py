"""`list`: the names that the other commands take."""

import argparse


def add_flags(command: argparse.ArgumentParser) -> None:
    """It has none."""


def main() -> int:
    from benchmark._inputs import PRESETS
    from benchmark._plugins import ACQUISITIONS, DATASETS, ENCODERS, METHODS, METRICS
    from benchmark._runner import suite_names
    from benchmark.metrics import BUILT_IN

    kinds = DATASETS, METHODS, ACQUISITIONS, ENCODERS
    for kind in (*kinds, METRICS):
        names = [metric.name for metric in BUILT_IN] if kind is METRICS else []
        names += [
            e.name if e.is_built_in else f"{e.name} (from {e.source})"
            for e in kind.entries.values()
        ]
        if names:
            print(f"{kind.kind}s:", *names, sep="\n  ")
    print("suites:", *suite_names(), sep="\n  ")
    for name, preset in PRESETS.items():
        roles = ("image_text", "self_supervised", "cnn", "detector")
        print(
            f"preset {name}:", *(f"{r.replace('_', '-')}: {preset[r]}" for r in roles), sep="\n  "
        )
    return 0
