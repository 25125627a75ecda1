"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable
from pathlib import Path

from babn_jax.errors import BabnError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
_DECORATION = str.maketrans("\N{MINUS SIGN}", "-", " \xa0\u202f$€£")
_APOSTROPHE = re.compile(r"^'|['\u2019](?=\d{3}(?!\d))")  # Swiss thousands, but not feet and inches


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"([1-9]\d{{0,2}}(\{thousands}\d{{3}})+|\d+)"
    return re.compile(rf"[+-]?({whole}(\{decimal}\d*)?|\{decimal}\d+)([eE][+-]?\d+)?%?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _plain(cell: str) -> str:
    return _APOSTROPHE.sub("", cell.strip().translate(_DECORATION))


def with_decimal_point(number: str, decimal: str) -> str:
    """Drop the thousands separators, and make the decimal mark a point."""
    return number.replace(",", "") if decimal == "." else number.replace(".", "").replace(",", ".")


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in _MISSING


def looks_numeric(cell: str) -> bool:
    return any(pattern.fullmatch(_plain(cell)) for pattern in _PATTERNS.values())


def parse_number(cell: str, decimal: str) -> float | None:
    """Return the value, NaN for a missing one, or None for text.

    >>> parse_number("1.234,5", ","), parse_number("12 %", "."), parse_number("1,5", ".")
    (1234.5, 0.12, None)
    """
    plain = _plain(cell)
    if not _PATTERNS[decimal].fullmatch(plain):
        return math.nan if is_missing(cell) else None
    digits = with_decimal_point(plain, decimal)
    value = float(digits[:-1]) / 100 if digits.endswith("%") else float(digits)
    return value if math.isfinite(value) else None


def decimal_mark(cells: Iterable[str], separator: str, path: Path) -> str:
    """Tell from the cells of numeric columns whether the file writes 1.5 or 1,5."""
    usual, doubtful = "," if separator == ";" else ".", None
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if parse_number(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
            if marks and usual not in cell:
                doubtful = cell
    if doubtful:
        raise BabnError(
            f"In {path}, '{doubtful}' may have decimals or a thousands separator. "
            "Save the table with commas between cells, decimal points and no thousands separators."
        )
    return usual
