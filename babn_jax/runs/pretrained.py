"""Finding pretrained weights: a safetensors file, a folder that holds one, or Hugging Face's."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.numpy

from babn_jax.errors import BabnError
from babn_jax.models.contract import Arrays, Description

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w./-]+))?")
_WEIGHTS, _SETTINGS = "model.safetensors", ("config.json", "preprocessor_config.json")


class Pretrained(NamedTuple):
    origin: str  # as the user named it
    file: Path
    revision: str | None  # the commit, for weights from Hugging Face

    def describe(self) -> Description:
        with self._reading(), safetensors.safe_open(self.file, "numpy") as file:
            names = file.keys()
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
        # Beside a file of another name, they may belong to another model.
        settings = _read_settings(self.file.parent) if self.file.name == _WEIGHTS else {}
        return Description(
            settings.get("model_type") or settings.get("architecture"), shapes, settings
        )

    def arrays(self) -> Arrays:
        with self._reading():
            return safetensors.numpy.load_file(self.file)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (safetensors.SafetensorError, TypeError) as error:
            raise BabnError(f"{self.origin} is not a safetensors file of float weights.") from error


def find_pretrained(origin: str) -> Pretrained:
    """`origin` is a file, a folder, `owner/name`, or `owner/name@revision`."""
    path = Path(origin)
    if not path.exists():
        return download(origin)
    if path.is_dir() and not (path / _WEIGHTS).is_file():
        raise BabnError(f"{origin} is not a run folder, and holds no {_WEIGHTS}.")
    return Pretrained(origin, path / _WEIGHTS if path.is_dir() else path, None)


@functools.cache
def download(origin: str) -> Pretrained:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    if origin.endswith(".safetensors") or not (name := _HUB_NAME.fullmatch(origin)):
        raise BabnError(f"There is no run folder or weights file '{origin}'.")
    repository, asked = name["repository"], name["revision"]
    try:
        file = Path(hf_hub_download(repository, _WEIGHTS, revision=asked))
        commit = file.parent.name  # the client's cache keeps a file under snapshots/COMMIT/
        for extra in _SETTINGS:
            with contextlib.suppress(EntryNotFoundError):
                hf_hub_download(repository, extra, revision=commit)
    except Exception as error:  # the client raises errors of its HTTP library as well as its own
        raise BabnError(
            f"Cannot download the pretrained weights '{origin}' ({type(error).__name__}). Get "
            f"https://huggingface.co/{repository}/resolve/{asked or 'main'}/{_WEIGHTS} "
            "and pass --start-from FILE."
        ) from error
    return Pretrained(origin, file, commit)


def _read_settings(folder: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for path in (folder / name for name in _SETTINGS if (folder / name).is_file()):
        try:
            settings |= json.loads(path.read_bytes())
        except (ValueError, TypeError) as error:
            raise BabnError(f"{path} is damaged.") from error
    of_timm = settings.get("pretrained_cfg", {})
    return settings | {
        f"image_{name}": of_timm[name] for name in ("mean", "std") if name in of_timm
    }
