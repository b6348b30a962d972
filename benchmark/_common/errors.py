"""The error for anything that a user can mend, and helpers that word it."""

import difflib
import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from pydantic import ValidationError

_MOST_PROBLEMS_SHOWN = 200


class InputError(Exception):
    """Bad input. The message names the place, the cause and the remedy; no traceback is shown."""


class MissingDataError(InputError):
    """A dataset's files are absent, as opposed to broken."""


def raise_problems(subject: object, problems: Sequence[str]) -> None:
    """Report every problem at once, so that one round of edits mends them all."""
    if len(problems) == 1:
        raise InputError(f"{subject}: {problems[0]}")
    if problems:
        lines = [f"{subject}: {len(problems)} problems", *problems[:_MOST_PROBLEMS_SHOWN]]
        if len(problems) > _MOST_PROBLEMS_SHOWN:
            lines.append(f"and {len(problems) - _MOST_PROBLEMS_SHOWN} more")
        raise InputError("\n  ".join(lines))


def suggestion(name: str, choices: Iterable[str]) -> str:
    known = list(choices)
    close = difflib.get_close_matches(name.casefold(), known, n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    return f"choose from {', '.join(known[:20]) or 'nothing'}{' ...' if len(known) > 20 else ''}"


def one_line(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        return "; ".join(
            ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
            for fault in error.errors()
        )
    return " ".join(str(error).split())[:400] or type(error).__name__


@contextmanager
def reading(path: object, remedy: str) -> Iterator[None]:
    """Turn a parser's failure into a message about the file. Parsers raise all sorts."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path}: cannot be read ({one_line(error)}); {remedy}") from error


def describe_error(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"the disk is full ({error.filename or 'while writing'}); free some space and run again"
        )
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {one_line(error)}"
