"""The command line. Commands import what they need only when they run."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import benchmark
from benchmark._common import InputError, describe_error

INTERRUPTED = 130
READER_LEFT = 141
"""What a shell reports for a program whose output went to `head`."""

_COMMANDS = {
    "run": ("run", "run methods on datasets, and write the report"),
    "list": ("listing", "list the datasets, methods and other plugins"),
    "report": ("report", "rebuild the report from one or more runs"),
    "share": ("share", "write a run's rows into one file that is safe to post"),
    "compare": ("compare", "fail if NEW is worse than OLD"),
    "check-dataset": ("check_dataset", "read datasets, and print their health reports"),
    "check-plugin": ("check_plugin", "test a plugin against the contract"),
    "check-rows": ("check_rows", "test whether a shared file can be published"),
    "rounds": ("rounds", "write each round's annotated images, to train elsewhere"),
    "score": ("score", "add predictions from elsewhere to a leaderboard"),
    "annotate": ("annotate", "answer concept questions about your own images"),
    "fit": ("fit", "fit and save a model from your labels and answers"),
    "predict": ("predict", "label and explain images with a saved model"),
}
"""Each one's module, which has `add_flags` and `main`, and its purpose."""


class _Parser(argparse.ArgumentParser):
    """A flag that is not given is left out, so that defaults live in one place."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a similar flag is added.
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see `{self.prog} --help`\n")


def _make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cbm-benchmark", description="Benchmark concept bottleneck models.")
    parser.add_argument("--version", action="version", version=benchmark.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (file, purpose) in _COMMANDS.items():
        module = importlib.import_module(f"{__name__}.{file}")
        command = commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")
        command.set_defaults(command=module.main)
        module.add_flags(command)
    return parser


@contextmanager
def _progress_on_stderr() -> Iterator[None]:
    log = logging.getLogger("benchmark")
    handlers, propagate, level = log.handlers, log.propagate, log.level
    log.handlers = [logging.StreamHandler()]
    log.propagate = False
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.handlers, log.propagate = handlers, propagate
        log.setLevel(level)


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_make_parser().parse_args(arguments))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Tables have arrows; a console may not.
    command = options.pop("command")
    try:
        with _progress_on_stderr():
            code: int = command(**options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, which must not complain either.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_LEFT
    except (InputError, OSError, MemoryError) as error:
        print(f"error: {describe_error(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nstopped; finished work is kept, and the same command goes on", file=sys.stderr)
        return INTERRUPTED
    return code
