"""Reading pretrained weights from a safetensors file, or from Hugging Face."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from babn_jax.console import say
from babn_jax.errors import BabnError

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?")


class Pretrained(NamedTuple):
    arrays: dict[str, np.ndarray]  # by the file's own names
    revision: str | None  # the commit, for weights from Hugging Face


def read_pretrained(origin: str) -> Pretrained:
    """`origin` is a file, `owner/name`, or `owner/name@revision`."""
    path, revision = (Path(origin), None) if Path(origin).exists() else _download(origin)
    try:
        return Pretrained(safetensors.numpy.load_file(path), revision)
    except (safetensors.SafetensorError, TypeError) as error:
        raise BabnError(f"{origin} is not a safetensors file of float weights.") from error


def _download(origin: str) -> tuple[Path, str]:
    from huggingface_hub import hf_hub_download

    if origin.endswith(".safetensors") or not (name := _HUB_NAME.fullmatch(origin)):
        raise BabnError(f"There is no run folder or weights file '{origin}'.")
    repository, asked = name["repository"], name["revision"]
    try:
        path = Path(hf_hub_download(repository, "model.safetensors", revision=asked))
    except Exception as error:  # the client raises errors of its HTTP library as well as its own
        raise BabnError(
            f"Cannot download the pretrained weights '{origin}' ({type(error).__name__}). Get "
            f"https://huggingface.co/{repository}/resolve/{asked or 'main'}/model.safetensors "
            "and pass --start-from FILE."
        ) from error
    commit = path.parent.name  # the client's cache keeps a file under snapshots/COMMIT/
    say(f"Starting from {repository}@{commit}")
    return path, commit
