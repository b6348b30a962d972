"""`check-plugin`: a plugin against the contract."""

import argparse
from typing import Any

from benchmark._cli.flags import add_sources


def add_flags(command: argparse.ArgumentParser) -> None:
    command.add_argument("plugin", metavar="FILE.py")
    add_sources(command)


def main(plugin: str, **places: Any) -> int:
    from benchmark._checks import check_plugin
    from benchmark._plugins import Entry, PluginError
    from benchmark._runner import DatasetRef, resolve_options

    def not_offered(name: str, check: str, reason: str) -> None:
        print(f"--   {name}: {check}: not offered ({reason})")

    def load_dataset(entry: Entry) -> Any:
        return DatasetRef(entry, options.data_dir / entry.name, options.cache_dir).load()

    options = resolve_options(**places)
    failed = False
    try:
        for name, check, failure in check_plugin(plugin, not_offered, load_dataset):
            print(f"FAIL {name}: {check}: {failure}" if failure else f"ok   {name}: {check}")
            failed |= failure is not None
    except PluginError as error:
        print(f"FAIL {error}")
        return 1
    return int(failed)
