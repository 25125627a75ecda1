"""The run folder: its files, its settings, and who may write to it."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np
import pydantic

from babn_jax.config import Config, Section
from babn_jax.data.tables.encoding import Encoding
from babn_jax.errors import BabnError, some
from babn_jax.files import write_json
from babn_jax.runs.arrays import load_arrays
from babn_jax.runs.migrations import FORMAT_VERSION, NEW_SETTINGS, migrate

SETTINGS = "settings.json"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
CALIBRATION = "calibration.safetensors"
SEEN = "seen_files.json"
LOG = "log.jsonl"
EVENTS = "events"
METRICS, PREDICTIONS, REPORT = "metrics.json", "predictions.csv", "report.html"
PER_IMAGE = "per_image.safetensors"
LOOK_ALIKES, LOOK_ALIKES_PAGE = "look_alikes.csv", "look_alikes.html"
OWN_FILES = (
    CHECKPOINT,
    WEIGHTS,
    CALIBRATION,
    SEEN,
    LOG,
    LOOK_ALIKES,
    LOOK_ALIKES_PAGE,
)

# These may change on a run that exists: they do not touch the weights or the calibration.
_FREE_FIELDS = {"train.checkpoint_seconds", "predict.max_error", "predict.max_miss", "data.sources"}


class Settings(Section):
    """The content of `settings.json`."""

    format_version: int = FORMAT_VERSION
    config: Config
    class_names: tuple[str, ...] = ()
    encoding: Encoding | None = None  # how a table's columns become numbers
    data_fingerprint: str = ""  # empty for imported weights
    notes: tuple[str, ...] = ()
    own_backbone: bool = False  # the user's, which they pass again to open the run
    begun_in_format: int = FORMAT_VERSION
    start_revision: str | None = None  # the commit of starting weights from Hugging Face

    def matches_by_order(self, names: tuple[str, ...]) -> bool:
        """Whether these are imported weights whose classes have only numbers, unlike `names`."""
        numbered = not self.data_fingerprint and self.class_names == tuple(
            map(str, range(len(names)))
        )
        return numbered and not set(names) <= set(self.class_names)

    def needs_backbone(self, folder: Path) -> BabnError:
        return BabnError(
            f"The run in {folder} uses a backbone of your own, '{self.config.model.backbone_name}', "
            "and a run folder holds no code. Pass it again: --backbone FILE, or backbone=... in Python."
        )


def is_run(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()


def has_trained(folder: Path) -> bool:
    """Until then, nothing is lost if the run starts again."""
    return is_run(folder) and any((folder / name).exists() for name in (CHECKPOINT, WEIGHTS))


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
        settings = Settings.model_validate(migrate(stored))
        # The file lists every field, and does not say which of them the user chose.
        return settings.model_copy(update={"config": Config().adopt(settings.config.flat())})
    except (ValueError, KeyError, TypeError, pydantic.ValidationError) as error:
        raise BabnError(f"{path} is damaged.") from error


def read_finished(folder: Path, name: str) -> dict[str, np.ndarray]:
    """Read one of the files of arrays that a finished run has."""
    if not (folder / CALIBRATION).exists():
        raise BabnError(
            f"The run in {folder} has not finished. Repeat its train command to resume it."
        )
    return load_arrays(folder / name)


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
        taken = [name for name in OWN_FILES if (folder / name).exists()]
        if taken:
            raise BabnError(
                f"{folder} is not a run folder, yet holds {some(taken)}. Choose another --workdir."
            )
        return
    old, new = read_settings(folder).config.flat(), config.flat()
    free = _FREE_FIELDS | (set() if has_trained(folder) else {"data.pixel_scale"})
    changed = [
        f"{name} was {old[name]}, now {new[name]}"
        for name in new
        if old[name] != new[name] and name not in free
    ]
    if changed:
        raise BabnError(
            f"{folder} holds a run with a different config ({some(changed, 3)}). Choose another --workdir."
        )


def check_same_data(folder: Path, new: Settings) -> None:
    old = read_settings(folder) if has_trained(folder) else new
    if (old.data_fingerprint, old.class_names) != (new.data_fingerprint, new.class_names):
        afresh = (
            "" if (folder / WEIGHTS).exists() else f", or delete its {CHECKPOINT} to start again"
        )
        raise BabnError(
            f"{folder} holds a run on different data. Choose another --workdir{afresh}."
        )


def as_begun(folder: Path, config: Config) -> Config:
    """Keep what a run took from its parent, and what an earlier release did where a setting is new."""
    if not is_run(folder):
        return config
    old = read_settings(folder)
    names = [
        name
        for version, new in NEW_SETTINGS.items()
        if old.begun_in_format < version
        for name in new
    ]
    if is_run(Path(config.model.start_from or "")) and config.data.good is None:
        names.append("data.good")
    if config.data.pixel_scale is None and has_trained(folder):
        names.append("data.pixel_scale")
    stored = old.config.flat()
    return config.adopt({name: stored[name] for name in names})


def claim(folder: Path, settings: Settings) -> None:
    """Start a run in a locked folder, or confirm that it holds this very run."""
    check_same_config(folder, settings.config)
    check_same_data(folder, settings)
    if is_run(folder):  # a resumed run does not read its starting weights
        old = read_settings(folder)
        revision = settings.start_revision or old.start_revision
        kept = {"start_revision": revision, "begun_in_format": old.begun_in_format}
        settings = settings.model_copy(update=kept)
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
        raise BabnError(f"Another process is training or certifying in {folder}.") from None
    try:
        yield
    finally:
        lock.release()
