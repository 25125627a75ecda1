"""Which examples each step sees. It depends on the seed and the step alone, so a run can resume."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from babn_jax.data.examples import Inputs


class Drawn(NamedTuple):
    indices: np.ndarray
    epochs: np.ndarray


class Order:
    """An endless stream of shuffled epochs. A batch may span two, so no example is dropped."""

    def __init__(self, count: int, seed: int, balance: np.ndarray | None = None) -> None:
        """With class labels as `balance`, an epoch holds equally many examples of each class."""
        self.count, self._seed, self._balance = count, seed, balance
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffle)

    def draw(self, start: int, size: int) -> Drawn:
        """Return `size` examples from position `start` of the stream."""
        epochs = np.arange(start, start + size) // self.count
        stream = np.concatenate([self._epoch(epoch) for epoch in range(epochs[0], epochs[-1] + 1)])
        return Drawn(stream[start % self.count :][:size].astype(np.int32), epochs.astype(np.int32))

    def _shuffle(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self._seed, epoch])
        order = random.permutation(self.count)
        if self._balance is None:
            return order
        order = order[np.argsort(self._balance[order], kind="stable")]
        ends = np.cumsum(1 / np.bincount(self._balance)[self._balance[order]])
        marks = (np.arange(self.count) + random.uniform()) * ends[-1] / self.count
        return random.permutation(order[np.searchsorted(ends, marks).clip(max=self.count - 1)])


def stream(inputs: Inputs, order: Order, size: int, steps: range) -> Iterator[np.ndarray]:
    """Read the inputs of each step from the disk, a few steps ahead."""
    import grain

    batches = grain.MapDataset.range(steps.start, steps.stop).map(
        lambda step: np.asarray(inputs[order.draw(step * size, size).indices])
    )
    return iter(batches.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=4)))
