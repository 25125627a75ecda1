"""Writes the first Fashion-MNIST images as class folders, for `babn simulate`.

    python benchmarks/fashion_folders.py /usr/share/datasets/fashion-mnist fashion/

The first folder holds the four idx-ubyte.gz files, as in Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
from PIL import Image

PARTS = {"train": ("train", 3000), "test": ("t10k", 2000)}


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    for part, (prefix, count) in PARTS.items():
        images = read_idx(options.source / f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        labels = read_idx(options.source / f"{prefix}-labels-idx1-ubyte.gz", 8)
        for number in range(count):
            folder = options.out / part / str(labels[number])
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[number]).save(folder / f"{number}.png")
