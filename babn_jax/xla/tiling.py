"""How the work of sampling is cut up for a device."""

import collections
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from babn_jax.xla.cores import usable_cores
from babn_jax.xla.switch import is_accelerator, is_tuned

# How many values the largest activation of one vectorised pass may hold.
_IN_CPU_CACHE, _ON_ACCELERATOR = 2**17, 2**24
_SAMPLES_WORTH_TWO_CORES = 40

Result = TypeVar("Result")


class Tiling(NamedTuple):
    tile: int  # inputs in one call
    parts: int  # calls that share a block of samples
    chunk: int  # samples vectorised at a time within a call
    workers: int  # calls that run at once
    queues: bool  # whether one thread sends all the calls ahead, and the devices work them off


def choose_tiling(
    samples: int,
    activations: int,
    weights: int,
    min_tile: int = 1,
    max_tile: int | None = None,
    trunk_activations: int | None = None,
    outputs: int = 0,
) -> Tiling:
    """Choose from the sizes of the largest activation (for one input) and the largest kernel.

    `trunk_activations` is given where the trunk, which the samples share, is most of the work.
    """
    for_cpu = is_tuned(jax.default_backend())
    # A pass over a kernel that is larger than the cache should at least be worth reading it.
    budget = max(_IN_CPU_CACHE, weights) if for_cpu else _ON_ACCELERATOR
    passes = max(1, budget // (activations if for_cpu else max(activations, outputs)))
    tile = max(min_tile, passes // samples)
    if trunk_activations:
        tile = max(1, budget // trunk_activations)
    tile = min(tile, max_tile or tile)
    # Two cores can share the samples of one image, though each of them then runs the trunk.
    halved = for_cpu and tile == 1 and samples >= _SAMPLES_WORTH_TWO_CORES and samples % 2 == 0
    parts = 2 if halved and not trunk_activations else 1
    fitting = [n for n in range(1, samples + 1) if n <= max(1, 1.25 * passes / tile)]
    chunk = max(n for n in fitting if samples // parts % n == 0)
    # XLA spreads one small program poorly over a CPU's cores, so each core gets its own tile.
    workers = max(jax.local_device_count(), usable_cores() if for_cpu else 1)
    return Tiling(tile, parts, chunk, workers, is_accelerator(jax.default_backend()))


def cut(inputs: np.ndarray, tile: int) -> list[np.ndarray]:
    tiles = [inputs[start : start + tile] for start in range(0, len(inputs), tile)]
    return [
        *tiles[:-1],
        np.pad(tiles[-1], [(0, -len(inputs) % tile)] + [(0, 0)] * (inputs.ndim - 1)),
    ]


def queued(sent: Iterable[Result], collect: Callable[[Result], Result], most: int) -> list[Result]:
    """Wait for a result only once `most` later ones are under way, so that no device runs dry."""
    waiting, results = collections.deque[Result](), []
    for result in sent:
        waiting.append(result)
        if len(waiting) > most:
            results.append(collect(waiting.popleft()))
    return [*results, *map(collect, waiting)]
