"""The one exception whose message is written for the user."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class BabnError(Exception):
    """Something the user can put right. The command line prints it without a traceback."""


def describe_failure(error: Exception) -> str:
    """One line on an exception from the user's own code, with their line that raised it."""
    libraries = (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), _PACKAGE, "<")
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(libraries)]
    where = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
    first_line, *_ = str(error).strip().split("\n")
    return f"{type(error).__name__}: {first_line}{where}"


def closest(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" for a misspelt name, or nothing."""
    matches = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean '{matches[0]}'?" if matches else ""


def some(names: Iterable[object], most: int = 5) -> str:
    """List the first few names.

    >>> some("abcd", most=2)
    'a, b and 2 more'
    """
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (
        f" and {len(listed) - most} more" if len(listed) > most else ""
    )
