"""The command line. Commands import what they need only when they run."""

import io
import logging
import sys
from collections.abc import Sequence

from benchmark._cli.parser import make_parser

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(make_parser().parse_args(arguments))

    from benchmark._cli import commands, expert
    from benchmark._common import InputError
    from benchmark._results import RecordError
    from benchmark._runner import describe_error

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Tables have arrows; a console may not.
    log = logging.getLogger("benchmark")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        return (commands.COMMANDS | expert.COMMANDS)[options.pop("command")](**options)
    except (InputError, RecordError, OSError) as error:
        print(
            f"error: {error if isinstance(error, RecordError) else describe_error(error)}",
            file=sys.stderr,
        )
        return 2
    except KeyboardInterrupt:
        print("\nstopped; finished work is kept, and the same command goes on", file=sys.stderr)
        return INTERRUPTED
