"""Fetching a file once into the user's cache."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from babn_jax.console import progress, say
from babn_jax.errors import BabnError
from babn_jax.files import cache_folder


@dataclasses.dataclass
class _Bar:
    """The progress bar interface that pooch expects."""

    show: Callable[..., None]
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done += count
        self.show(min(100, 100 * self.done // max(1, self.total)), "%")

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        say(f"Downloaded {self.total / 1e6:.0f} MB.")


def download(url: str, sha256: str) -> Path:
    """Return the cached copy of `url`. A copy that fails its checksum is never kept."""
    import pooch

    name = url.rpartition("/")[2]
    pooch.get_logger().setLevel("WARNING")
    try:
        with progress(f"Downloading {name}", 100) as show:
            downloader = pooch.HTTPDownloader(progressbar=_Bar(show), chunk_size=2**16, timeout=30)
            return Path(
                pooch.retrieve(url, sha256, name, cache_folder() / "data", downloader=downloader)
            )
    except ValueError as error:
        raise BabnError(_advice(url, name, "the download fails its checksum")) from error
    except OSError as error:
        cause = error.strerror if error.errno else "the connection failed or was cut off"
        raise BabnError(_advice(url, name, cause)) from error


def _advice(url: str, name: str, cause: str | None) -> str:
    return f"Cannot download {name}: {cause}. Try again, or get {url} yourself and pass --data PATH/TO/{name}."
