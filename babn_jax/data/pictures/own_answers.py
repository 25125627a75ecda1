"""Telling a file that `predict` or `eval` wrote from one in which someone has since corrected labels."""

import contextlib
from pathlib import Path

from babn_jax.data.pictures.reading import digest
from babn_jax.files import cache_folder, write_bytes


def remember_answers(path: Path) -> None:
    with contextlib.suppress(OSError):  # forgetting only makes the file count as edited
        write_bytes(_marker(digest(path)), b"")


def remember_answers_beside(path: Path) -> None:
    """For a file in a run folder, which may move to another machine."""
    write_bytes(_sidecar(path), digest(path).encode())


def holds_only_answers(path: Path) -> bool:
    if not path.is_file():
        return False
    content, beside = digest(path), _sidecar(path)
    return _marker(content).exists() or (
        beside.is_file() and beside.read_bytes() == content.encode()
    )


def _marker(content: str) -> Path:
    return cache_folder() / "answers" / content


def _sidecar(path: Path) -> Path:
    return path.with_name(f".{path.name}.digest")
