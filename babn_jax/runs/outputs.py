"""Refusing to write a command's answers over something that would be lost."""

import re
from collections.abc import Sequence
from pathlib import Path

from babn_jax.data.csv_files import open_sheet
from babn_jax.data.pictures import reading as pictures
from babn_jax.data.pictures.own_answers import holds_only_answers
from babn_jax.errors import BabnError
from babn_jax.runs.folder import OWN_FILES, SETTINGS, read_settings


def check_output(path: Path, inputs: Sequence[Path], folder: Path) -> None:
    """Refuse to write over an input, a picture, the run's data or one of the run's own files."""
    sources = map(Path, read_settings(folder).config.data.sources)
    protected = [*inputs, *sources, *(folder / name for name in (SETTINGS, *OWN_FILES))]
    if path.is_dir():
        raise BabnError(
            f"{path} is a folder. Name a file to write, such as {path / 'answers.csv'}."
        )
    if path.exists() and (
        path.suffix.lower() in pictures.SUFFIXES
        or any(other.exists() and path.samefile(other) for other in protected)
    ):
        raise BabnError(
            f"Writing {path} would destroy an input or a part of the run. Choose another name."
        )

    if path.is_file() and not holds_only_answers(path) and _holds_typed_labels(path):
        raise BabnError(
            f"{path} may hold typed labels, which would be lost. Choose another --out, or delete it."
        )


def _holds_typed_labels(path: Path) -> bool:
    try:
        with open_sheet(path, ["path", "label"]) as sheet:
            place = sheet.column("label") or 0
            return any(row.cells[place].strip() for row in sheet.rows)
    except BabnError:
        # A list that a spreadsheet has saved in another encoding still shows its header.
        with path.open("rb") as file:
            words = re.findall(rb"\w+", file.read(2000).replace(b"\0", b"").lower())
        return b"path" in words and b"label" in words
