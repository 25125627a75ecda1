"""One file for each built-in backbone. A file that defines `BACKBONE` here needs no other entry."""

import importlib
import pkgutil

from babn_jax.models.contract import Architecture

_FILES = [
    importlib.import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__)
]
BACKBONES: dict[str, Architecture] = {file.BACKBONE.name: file.BACKBONE for file in _FILES}
