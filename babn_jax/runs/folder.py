"""The run folder: its files, its settings, and who may write to it."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock
import pydantic

from babn_jax.config import Config, Section
from babn_jax.data.csv_files import open_sheet
from babn_jax.data.pictures import reading as pictures
from babn_jax.data.pictures.own_answers import holds_only_answers
from babn_jax.data.tables.encoding import Encoding
from babn_jax.errors import BabnError, some
from babn_jax.files import write_json

FORMAT_VERSION = 1
SETTINGS = "settings.json"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
CALIBRATION = "calibration.safetensors"
SEEN = "seen_files.json"
LOG = "log.jsonl"
EVENTS = "events"
METRICS, PREDICTIONS, REPORT = "metrics.json", "predictions.csv", "report.html"
_OWN_FILES = CHECKPOINT, WEIGHTS, CALIBRATION, SEEN, LOG

# These may change on a run that exists: they do not touch the weights or the calibration.
_FREE_FIELDS = {"train.checkpoint_seconds", "predict.max_error", "data.sources"}


class Settings(Section):
    format_version: int = FORMAT_VERSION
    config: Config
    class_names: tuple[str, ...] = ()
    encoding: Encoding | None = None  # how a table's columns become numbers
    data_fingerprint: str = ""  # empty for imported weights
    notes: tuple[str, ...] = ()

    def matches_by_order(self, names: tuple[str, ...]) -> bool:
        """Imported weights without class names follow a source's order, as the authors' loaders do."""
        numbered = not self.data_fingerprint and self.class_names == tuple(
            map(str, range(len(names)))
        )
        return numbered and not set(names) <= set(self.class_names)


def read_settings(folder: Path) -> Settings:
    path = folder / SETTINGS
    if not path.is_file():
        raise BabnError(f"{folder} is not a run folder: it has no {SETTINGS}.")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise BabnError(
                f"{folder} has format {stored['format_version']}, which needs a newer babn-jax."
            )
        return Settings.model_validate(stored)
    except (ValueError, KeyError, TypeError, pydantic.ValidationError) as error:
        raise BabnError(f"{path} is damaged.") from error


def read_seen(folder: Path, *parts: str) -> set[str]:
    """The digests of the run's picture files, in the named parts of its data or in all."""
    try:
        stored = json.loads((folder / SEEN).read_bytes()) if (folder / SEEN).exists() else {}
    except ValueError as error:
        raise BabnError(f"{folder / SEEN} is damaged.") from error
    return {
        digest
        for name, digests in stored.items()
        if name in parts or not parts
        for digest in digests
    }


def check_same_config(folder: Path, config: Config) -> None:
    """Refuse a folder that holds another run, or other files under our names."""
    if folder.exists() and not folder.is_dir():
        raise BabnError(f"{folder} is a file, not a folder.")
    if not (folder / SETTINGS).exists():
        taken = [name for name in _OWN_FILES if (folder / name).exists()]
        if taken:
            raise BabnError(
                f"{folder} is not a run folder, yet holds {some(taken)}. Choose another --workdir."
            )
        return
    old, new = read_settings(folder).config.flat(), config.flat()
    changed = [
        f"{name} was {old[name]}, now {new[name]}"
        for name in new
        if old[name] != new[name] and name not in _FREE_FIELDS
    ]
    if changed:
        raise BabnError(
            f"{folder} holds a run with a different config ({some(changed, 3)}). Choose another --workdir."
        )


def check_output(path: Path, inputs: Sequence[Path], folder: Path) -> None:
    """Refuse to write over an input, a picture, the run's data or one of the run's own files."""
    sources = map(Path, read_settings(folder).config.data.sources)
    protected = [*inputs, *sources, *(folder / name for name in (SETTINGS, *_OWN_FILES))]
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


def claim(folder: Path, settings: Settings) -> None:
    """Start a run in a locked folder, or confirm that it holds this very run."""
    check_same_config(folder, settings.config)
    if (folder / SETTINGS).exists():
        old = read_settings(folder)
        if (old.data_fingerprint, old.class_names) != (
            settings.data_fingerprint,
            settings.class_names,
        ):
            raise BabnError(f"{folder} holds a run on different data. Choose another --workdir.")
    for leftover in folder.glob(".*.safetensors.*.partial"):
        leftover.unlink()
    write_json(folder / SETTINGS, settings.model_dump(mode="json"))


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock. The system releases it however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise BabnError(f"Another process is training in {folder}.") from None
    try:
        yield
    finally:
        lock.release()
