"""Turning the cells of a user's table into columns."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from babn_jax.console import say
from babn_jax.data.csv_files import Row, Sheet, open_sheet
from babn_jax.data.tables.encoding import Column, Columns, categories
from babn_jax.data.tables.numbers import decimal_mark, is_missing, looks_numeric, parse_number
from babn_jax.errors import BabnError, some

MAX_TRAINING_CELLS = 50_000_000
MAX_CATEGORIES = 1000
_CHUNK_ROWS = 16_384
_FOOTER_ROWS = 12
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median|mittelwert|count|anzahl"
    r"|m(in|ax)(imum)?|variance|std|st(an)?d(ard)?\.? ?(dev(iation)?|err(or)?)|stdev)[.:]?",
    re.IGNORECASE,
)
_ID_NAME = re.compile(
    r"(?i:|.*[ _.-](id|no\.?|nr\.?)|id([ _.-].*)?|index|row|#|no\.?|nr\.?|serial.*|unnamed.*"
    r"|barcode|sku|ean|uuid)|.*[a-z]I[dD]"
)


class TrainingTable(NamedTuple):
    columns: Columns  # those worth learning from
    target_name: str  # as the file spells it
    targets: np.ndarray


class Chunk(NamedTuple):
    rows: list[Row]
    columns: Columns
    decimal: str  # the file's decimal mark


def read_training_table(path: Path, target: str) -> TrainingTable:
    """Read a whole table, and say what was made of each column."""
    with open_sheet(path, [target], fewest_columns=2) as sheet:
        rows = list(itertools.islice(sheet.rows, MAX_TRAINING_CELLS // len(sheet.header) + 1))
    if len(rows) * len(sheet.header) > MAX_TRAINING_CELLS:
        raise BabnError(
            f"{path} has more than {MAX_TRAINING_CELLS:,} cells, the limit for training."
        )
    for at in reversed(range(len(rows))[-_FOOTER_ROWS:]):
        if _is_summary(rows[at], rows):
            say(f"Left out, as a summary of the rows above: line {rows.pop(at).line}")
    goal = sheet.column(target)
    assert goal is not None
    if unlabelled := [row.line for row in rows if is_missing(row.cells[goal])]:
        say(
            f"Left out, for an empty '{target}': {len(unlabelled)} rows, on lines {some(unlabelled)}."
        )
        rows = [row for row in rows if not is_missing(row.cells[goal])]
    if len(rows) < 10:
        raise BabnError(
            f"Training needs at least 10 rows with a '{target}', and {path} has {len(rows)}."
        )

    cells = list(zip(*(row.cells for row in rows), strict=True))
    named_as_id = [bool(_ID_NAME.fullmatch(name)) for name in sheet.header]
    numeric = [i for i, column in enumerate(cells) if i == goal or _mostly_numeric(column)]
    decimal = decimal_mark((cell for i in numeric for cell in cells[i]), sheet.separator, path)
    columns, found = {}, dict[str, list[str]]()
    for index, name in enumerate(sheet.header):
        if index == goal:
            continue
        # A measurement may be named like an identifier, as NO is, but it has decimals.
        if named_as_id[index] and not (
            index in numeric and any(decimal in cell for cell in cells[index])
        ):
            kind = "Identifiers, not learned from"
        else:
            sheet.column(name)  # refuses a name that appears twice
            values = (
                _numbers(sheet, rows, index, decimal)
                if index in numeric
                else categories(cells[index])
            )
            kind = _kind(values, alone=len(sheet.header) == 2)
            if kind in ("Numbers", "Categories"):
                columns[name] = values
            if kind == "Numbers" and np.isnan(values).any():
                found.setdefault("Empty cells, kept and marked as missing", []).append(
                    f"{name} ({np.isnan(values).sum()})"
                )
        found.setdefault(kind, []).append(name or "(unnamed)")
    for kind, names in found.items():
        say(f"{kind}: {some(names, 20)}")
    if not columns:
        raise BabnError(f"{path} has no column to learn '{target}' from.")
    return TrainingTable(columns, sheet.header[goal], _numbers(sheet, rows, goal, decimal))


def read_chunks(sheet: Sheet, wanted: Sequence[Column]) -> Iterator[Chunk]:
    """Yield the rows with their `wanted` columns, a chunk at a time."""
    places = {
        column.name: index for column in wanted if (index := sheet.column(column.name)) is not None
    }
    numeric = [places[column.name] for column in wanted if column.categories is None]
    decimal = None
    while rows := list(itertools.islice(sheet.rows, _CHUNK_ROWS)):
        decimal = decimal or decimal_mark(
            (row.cells[i] for row in rows for i in numeric), sheet.separator, sheet.path
        )
        columns = {
            name: _numbers(sheet, rows, index, decimal)
            if index in numeric
            else categories([row.cells[index] for row in rows])
            for name, index in places.items()
        }
        yield Chunk(rows, columns, decimal)


def _is_summary(row: Row, rows: Sequence[Row]) -> bool:
    """Whether a row is headed "Total" or the like, and no other row shares that word."""
    return any(
        _SUMMARY.fullmatch(cell.strip()) and sum(other.cells[index] == cell for other in rows) == 1
        for index, cell in enumerate(row.cells)
    )


def _mostly_numeric(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells[:: max(1, len(cells) // 1000)] if not is_missing(cell)]
    return sum(map(looks_numeric, filled)) >= 0.5 * len(filled)


def _numbers(sheet: Sheet, rows: Sequence[Row], index: int, decimal: str) -> np.ndarray:
    values = [parse_number(row.cells[index], decimal) for row in rows]
    if None in values:
        row = rows[values.index(None)]
        like = "1.5" if decimal == "." else "1,5"
        raise BabnError(
            f"Line {row.line} of {sheet.path}: '{row.cells[index][:40]}' in the column "
            f"'{sheet.header[index]}' is not a number like {like}. Correct it or leave it empty."
        )
    return np.array(values, np.float64)


def _kind(values: np.ndarray, alone: bool) -> str:
    distinct = len(np.unique(values))
    if distinct == 1:
        return "Constant, not learned from"
    if values.dtype.kind == "U":
        too_many = distinct > min(MAX_CATEGORIES, len(values) / 2)
        return "Text with too many different values, not learned from" if too_many else "Categories"
    # A row number stays one after a few rows are deleted.
    counts_rows = (
        distinct == len(values) and np.all(values % 1 == 0) and np.ptp(values) < 1.2 * len(values)
    )
    return "Identifiers, not learned from" if counts_rows and not alone else "Numbers"
