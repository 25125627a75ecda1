"""Trees of arrays in safetensors files, with a checksum."""

import zlib
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors
import safetensors.numpy

from babn_jax.errors import BabnError
from babn_jax.files import write_bytes

Tree = TypeVar("Tree")


def flatten(tree: object) -> dict[str, Any]:
    """Name each leaf by its path, such as `params/classifier/kernel`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def save_arrays(path: Path, tree: object) -> None:
    arrays = {name: np.array(leaf, order="C") for name, leaf in flatten(tree).items()}
    write_bytes(path, safetensors.numpy.save(arrays, {"crc32": _checksum(arrays)}))


def load_arrays(path: Path, advice: str = "") -> dict[str, np.ndarray]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
            recorded = (file.metadata() or {}).get("crc32")
    except FileNotFoundError:
        raise BabnError(f"{path} is missing.") from None
    except (safetensors.SafetensorError, TypeError) as error:
        raise BabnError(f"{path} is damaged.{advice}") from error
    if recorded != _checksum(arrays):
        raise BabnError(f"{path} is damaged: its checksum is wrong.{advice}")
    for array in arrays.values():  # a compiled predictor would not see a change made in place
        array.flags.writeable = False
    return arrays


def restore(like: Tree, arrays: dict[str, np.ndarray], origin: Path) -> Tree:
    """Fill a tree shaped like `like` with the named arrays."""
    wanted = flatten(like)
    for name, leaf in wanted.items():
        if name not in arrays or arrays[name].shape != leaf.shape:
            raise BabnError(f"{origin} does not fit the run's settings: see {name}.")
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in wanted])


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    value = 0
    for name in sorted(arrays):
        value = zlib.crc32(arrays[name].tobytes(), zlib.crc32(name.encode(), value))
    return f"{value:08x}"
