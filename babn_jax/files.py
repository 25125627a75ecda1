"""Writing files so that a crash or a full disk leaves the old version whole."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import platformdirs

from babn_jax.errors import BabnError


def cache_folder() -> Path:
    """The user's own cache, for downloads and compiled programs."""
    return platformdirs.user_cache_path("babn-jax")


@contextlib.contextmanager
def replacing(path: Path, mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """Open a temporary file that becomes `path` once it is complete and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    if path.exists() and not path.is_file():
        raise BabnError(f"Cannot write {path}: it is not a regular file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open(mode, **options) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise BabnError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")
