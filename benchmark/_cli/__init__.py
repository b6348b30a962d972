"""The command line. Commands import what they need only when they run."""

import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmark._cli.parser import make_parser

INTERRUPTED = 130
READER_LEFT = 141
"""What a shell reports for a program whose output went to `head`."""


@contextmanager
def _progress_on_stderr() -> Iterator[None]:
    log = logging.getLogger("benchmark")
    handlers, propagate, level = log.handlers, log.propagate, log.level
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.handlers, log.propagate = handlers, propagate
        log.setLevel(level)


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(make_parser().parse_args(arguments))

    from benchmark._cli import commands, expert, reporting
    from benchmark._common import InputError
    from benchmark._results import RecordError
    from benchmark._runner import describe_error

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Tables have arrows; a console may not.
    command = (commands.COMMANDS | reporting.COMMANDS | expert.COMMANDS)[options.pop("command")]
    try:
        with _progress_on_stderr():
            code = command(**options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, which must not complain either.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_LEFT
    except (InputError, RecordError, OSError, MemoryError) as error:
        print(
            f"error: {error if isinstance(error, RecordError) else describe_error(error)}",
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        print("\nstopped; finished work is kept, and the same command goes on", file=sys.stderr)
        return INTERRUPTED
    return code
