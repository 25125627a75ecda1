"""The one picture reader, for training and prediction alike."""

import dataclasses
import hashlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from babn_jax.config import Data
from babn_jax.errors import BabnError

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"}
# Pictures that cannot be read are found too, so that they are reported and not passed over.
SUFFIXES |= {".heic", ".heif", ".avif", ".gif", ".dcm", ".jp2", ".jxl", ".pgm", ".ppm"}
MAX_PIXELS = 120_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_BACKGROUND = "white"  # what shows through transparent parts

# MAX_PIXELS is the limit here; Pillow's warning starts below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

Item = TypeVar("Item")
Result = TypeVar("Result")


class UnreadablePicture(BabnError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"Cannot read {path}: {cause}.")
        self.cause = cause


def open_picture(path: Path, needed_side: int) -> Image.Image:
    """Decode a picture as upright 8-bit RGB. A JPEG may shrink, but not below `needed_side`."""
    too_large = f"it has more than {MAX_PIXELS:,} pixels"
    try:
        if path.exists() and not path.is_file():
            raise UnreadablePicture(path, "it is not a regular file")
        with Image.open(path, formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise UnreadablePicture(path, too_large)
            picture.draft(None, (2 * needed_side, 2 * needed_side))
            return _to_rgb(ImageOps.exif_transpose(picture))
    except Image.DecompressionBombError:
        raise UnreadablePicture(path, too_large) from None
    except Image.UnidentifiedImageError:
        raise UnreadablePicture(path, "it is not a JPEG, PNG, TIFF, BMP or WebP picture") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UnreadablePicture(
            path, getattr(error, "strerror", None) or f"it is damaged ({error})"
        ) from None


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        picture = Image.fromarray(_to_eight_bits(np.asarray(picture)))
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    canvas = Image.new("RGBA", picture.size, _BACKGROUND)
    return Image.alpha_composite(canvas, picture.convert("RGBA")).convert("RGB")


def _to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Scale deep greys, which Pillow would clip to white.

    Cameras store 12 bits in 16 without saying so; a picture with no value past 4095 counts as one.
    Other scales are fixed, so that brightness stays comparable. Floats beyond 0 to 1 and negative
    or 32-bit values have no known range, and are stretched over their own.
    """
    whole = values.dtype.kind != "f"
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = min(0.0, float(values.min())), float(values.max())
    fitting = [top for top in ((4095, 65535) if whole else (1,)) if low == 0 and high <= top]
    span = fitting[0] if fitting else high - low or 1
    return np.rint((values - low) * (255 / span)).astype(np.uint8)


def seen_box(size: tuple[int, int], crop: float | None) -> tuple[float, float, float, float]:
    """The left, top, right and bottom of the part of a picture that the model sees."""
    width, height = size
    if crop is None:
        return 0, 0, width, height
    side = crop * min(size)
    return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2


def fit(picture: Image.Image, data: Data) -> np.ndarray:
    size = (data.image_size, data.image_size)
    return np.asarray(
        picture.resize(size, Image.Resampling.BILINEAR, seen_box(picture.size, data.crop))
    )


def fit_array(image: np.ndarray, data: Data) -> np.ndarray:
    """Bring a uint8 (H, W, C) array to the model's size. One already of that size is kept."""
    if image.shape == (data.image_size, data.image_size, 3):
        return image
    return fit(_to_rgb(Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)), data)


def read_picture(path: Path, data: Data) -> np.ndarray:
    return fit(open_picture(path, data.image_size), data)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map in threads, which run side by side because decoding releases the interpreter."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return list(pool.map(function, items))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def find_pictures(folder: Path, skip: Path | None = None) -> Iterator[Path]:
    """Yield the pictures under a folder in a fixed order, passing over hidden and stray files."""
    visited = {skip.resolve()} if skip else set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:  # a link may lead back up the tree
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        for name in sorted(files):
            if not is_hidden(name) and Path(name).suffix.lower() in SUFFIXES:
                yield Path(parent, name)


@dataclasses.dataclass(frozen=True)
class PictureFiles:
    """Stands for a uint8 array (N, size, size, 3). `np.asarray` reads it from the disk."""

    paths: np.ndarray
    data: Data

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: np.ndarray | slice) -> "PictureFiles":
        return PictureFiles(self.paths[index], self.data)

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        images = np.empty((len(self), self.data.image_size, self.data.image_size, 3), np.uint8)

        def read(index: int) -> None:
            images[index] = read_picture(Path(self.paths[index]), self.data)

        in_parallel(read, range(len(self)))
        return images

    @property
    def nbytes(self) -> int:
        return len(self) * 3 * self.data.image_size**2


Pictures = np.ndarray | PictureFiles


def fit_arrays(images: Pictures, data: Data) -> np.ndarray:
    """Read the pictures if they are files, and bring them all to the model's size."""
    return np.stack([fit_array(image, data) for image in np.asarray(images)])
