"""CIFAR-10 and CIFAR-100 in their binary layout: downloaded, from an archive, or from a folder."""

import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from babn_jax.data.examples import Dataset, Examples, join_parts
from babn_jax.data.named.download import download
from babn_jax.errors import BabnError


class Layout(NamedTuple):
    archive: str
    sha256: str
    names: str
    train: tuple[str, ...]
    test: str
    label_bytes: int


HOME = "https://www.cs.toronto.edu/~kriz/"
LAYOUTS = {
    "cifar100": Layout(
        "cifar-100-binary.tar.gz",
        "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
        "fine_label_names.txt",
        ("train.bin",),
        "test.bin",
        label_bytes=2,
    ),
    "cifar10": Layout(
        "cifar-10-binary.tar.gz",
        "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
        "batches.meta.txt",
        tuple(f"data_batch_{number}.bin" for number in range(1, 6)),
        "test_batch.bin",
        label_bytes=1,
    ),
}
_WANTED = {
    name for layout in LAYOUTS.values() for name in (layout.names, *layout.train, layout.test)
}
_MAX_MEMBER_BYTES = 2**30


def download_cifar(name: str) -> Dataset:
    layout = LAYOUTS[name]
    return read_cifar(download(HOME + layout.archive, layout.sha256))


def is_cifar(path: Path) -> bool:
    if path.is_dir():
        return any((path / name).is_file() for name in _WANTED)
    return path.name.lower().endswith((".tar.gz", ".tgz", ".tar"))


def read_cifar(path: Path) -> Dataset:
    if path.is_dir():
        files = {name: (path / name).read_bytes() for name in _WANTED if (path / name).is_file()}
    else:
        files = _read_archive(path)
    layout = LAYOUTS["cifar10" if LAYOUTS["cifar10"].test in files else "cifar100"]
    for name in (layout.names, *layout.train, layout.test):
        if name not in files:
            raise BabnError(f"{path} is not the binary version of CIFAR: it lacks {name}.")
    names = files[layout.names].decode(errors="replace").split()

    def parse(*parts: str) -> Examples:
        width = layout.label_bytes + 3 * 32 * 32
        for part in parts:
            if not files[part] or len(files[part]) % width:
                raise BabnError(f"{part} in {path} is cut off or damaged.")
        records = np.frombuffer(b"".join(files[part] for part in parts), np.uint8).reshape(
            -1, width
        )
        labels = records[:, layout.label_bytes - 1].astype(np.int32)
        if labels.max() >= len(names):
            raise BabnError(f"{path} has labels beyond the {len(names)} names in {layout.names}.")
        planes = records[:, layout.label_bytes :].reshape(-1, 3, 32, 32)
        return Examples(planes.transpose(0, 2, 3, 1), labels)

    return join_parts(parse(*layout.train), parse(layout.test), names)


def _read_archive(path: Path) -> dict[str, bytes]:
    files = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                wanted = name in _WANTED and member.isfile() and member.size <= _MAX_MEMBER_BYTES
                if wanted and (content := archive.extractfile(member)):
                    files[name] = content.read()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise BabnError(f"{path} is cut off or is not a tar archive.") from error
    return files
