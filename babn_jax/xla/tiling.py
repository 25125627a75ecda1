"""How the work of sampling is cut up for a device."""

import os
from typing import NamedTuple


class Tiling(NamedTuple):
    tile: int  # inputs in one call
    parts: int  # calls that share a block of samples
    chunk: int  # samples vectorised at a time within a call


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_tiling(
    samples: int, activations: int, weights: int, on_cpu: bool, min_tile: int
) -> Tiling:
    """Choose from the sizes of the largest activation (for one input) and the largest kernel.

    >>> choose_tiling(50, activations=16 * 16 * 64, weights=9 * 64 * 64, on_cpu=True, min_tile=1)
    Tiling(tile=1, parts=2, chunk=5)
    """
    # On a CPU a pass should fit the cache, unless reading the weights would then dominate.
    passes = max(1, (max(2**17, weights) if on_cpu else 2**24) // activations)
    tile = max(min_tile, passes // samples)
    # Two cores can then share a lone image. Each repeats the trunk, which only many samples dwarf.
    parts = 2 if on_cpu and tile == 1 and samples >= 40 and samples % 2 == 0 else 1
    fitting = [n for n in range(1, samples + 1) if n <= max(1, 1.25 * passes / tile)]
    return Tiling(tile, parts, max(n for n in fitting if samples // parts % n == 0))
