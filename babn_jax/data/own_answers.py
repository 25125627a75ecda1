"""Telling a file that `predict` wrote from one in which someone has since corrected labels."""

import contextlib
from pathlib import Path

from babn_jax.data.pictures import digest
from babn_jax.files import cache_folder, write_bytes


def remember_answers(path: Path) -> None:
    with contextlib.suppress(OSError):  # forgetting only makes the file count as edited
        write_bytes(_marker(path), b"")


def holds_only_answers(path: Path) -> bool:
    return path.is_file() and _marker(path).exists()


def _marker(path: Path) -> Path:
    return cache_folder() / "answers" / digest(path)
