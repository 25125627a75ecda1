"""The one exception whose message is written for the user."""

import difflib
from collections.abc import Iterable


class BabnError(Exception):
    """Something the user can put right. The command line prints it without a traceback."""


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
