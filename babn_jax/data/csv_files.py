"""Reading and writing every CSV in the product."""

import contextlib
import csv
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from babn_jax.errors import BabnError, closest, some
from babn_jax.files import replacing

_HEAD_LINES = 60
# A spreadsheet would run such a cell as a formula. A leading apostrophe keeps it text.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet(NamedTuple):
    path: Path
    separator: str
    header: list[str]
    rows: Iterator[Row]  # as wide as the header; blank rows are passed over

    def column(self, name: str) -> int | None:
        """Find a column by its name, or failing that in any letter case and spacing."""
        matches = [i for i, found in enumerate(self.header) if found == name]
        matches = matches or [
            i for i, found in enumerate(self.header) if name_key(found) == name_key(name)
        ]
        if len(matches) > 1:
            raise BabnError(f"{self.path} has {len(matches)} columns named '{name}'.")
        return matches[0] if matches else None


def name_key(name: str) -> str:
    """Names that differ only by letter case or spaces are the same name."""
    return "".join(unicodedata.normalize("NFC", name).casefold().split())


@contextlib.contextmanager
def open_sheet(path: Path, required: Sequence[str], fewest_columns: int = 1) -> Iterator[Sheet]:
    """Stream a table whose header is the first row that names all the `required` columns."""
    import clevercsv

    if not path.is_file():
        raise BabnError(f"{path} is not a file.")
    try:
        with path.open(encoding="utf-8-sig", newline="") as text:
            head = list(itertools.islice(text, _HEAD_LINES))
            # Titles and blank lines would mislead the detection, so it starts at the header.
            body = itertools.dropwhile(
                lambda line: not all(name_key(name) in name_key(line) for name in required), head
            )
            sample = "".join(line for line in body if line.strip()) or "".join(head)
            dialect = clevercsv.Detector().detect(sample[:20_000], delimiters=list(",;\t|"))
            separator = (dialect and dialect.delimiter) or ","
            reader = csv.reader(
                itertools.chain(head, text), delimiter=separator, skipinitialspace=True, strict=True
            )
            rows = (Row(reader.line_num, [_unguard(cell) for cell in cells]) for cells in reader)
            rows = (row for row in rows if any(cell.strip() for cell in row.cells))
            wide = (row for row in rows if sum(map(bool, row.cells)) >= fewest_columns)
            header = _find_header(path, wide, required)
            yield Sheet(path, separator, header, (_fit(path, row, len(header)) for row in rows))
    except (UnicodeError, clevercsv.Error) as error:  # the second is for NUL bytes
        raise BabnError(
            f"{path} is not UTF-8 text. In your spreadsheet, save it as 'CSV UTF-8'."
        ) from error
    except csv.Error as error:
        raise BabnError(
            f"{path} has a stray or unclosed quote by line {reader.line_num} ({error})."
        ) from error


@contextlib.contextmanager
def write_sheet(path: Path, header: Sequence[str]) -> Iterator[Callable[[Sequence[str]], None]]:
    """Yield a function that adds a row. The file appears only when all of it is written."""
    with replacing(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)

        def add(cells: Sequence[str]) -> None:
            writer.writerow(
                [
                    f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
                    for cell in cells
                ]
            )

        add(header)
        yield add


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _find_header(path: Path, rows: Iterator[Row], required: Sequence[str]) -> list[str]:
    nearest: list[str] = []
    lacking = list(required)
    for row in itertools.islice(rows, _HEAD_LINES):
        names = [cell.strip() for cell in row.cells]
        missing = [name for name in required if name_key(name) not in map(name_key, names)]
        if not missing:
            while not names[-1]:
                names.pop()
            return names
        if (len(missing), -sum(map(bool, names))) < (len(lacking), -sum(map(bool, nearest))):
            nearest, lacking = names, missing
    if not nearest:
        raise BabnError(f"{path} is empty, or has too few columns.")
    raise BabnError(
        f"{path} has no column {some(map(repr, lacking))}.{closest(lacking[0], nearest)} "
        f"Its header reads: {some((name[:40] for name in nearest), 15)}."
    )


def _fit(path: Path, row: Row, width: int) -> Row:
    if any(cell.strip() for cell in row.cells[width:]):
        raise BabnError(
            f"Line {row.line} of {path} has {len(row.cells)} cells, and the header has {width}."
        )
    return Row(row.line, row.cells[:width] + [""] * (width - len(row.cells)))
