"""Running `monte_carlo` over any number of inputs and samples, with one compiled program."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from babn_jax.config import MAX_SAMPLES
from babn_jax.errors import BabnError
from babn_jax.uncertainty.masks import MaskKind, split_into_blocks
from babn_jax.uncertainty.sampling import find_sites, monte_carlo
from babn_jax.xla.hoisting import hoist
from babn_jax.xla.tiling import choose_tiling, usable_cores


class Moments(NamedTuple):
    """The mean and the variance over the samples, each a pytree of arrays."""

    mean: Any
    variance: Any


class Sampler:
    """Samples `forward(variables, inputs)` on tiles of a fixed size, spread over the devices.

    Whatever does not depend on the inputs (folded weights, transformed kernels, masks) is
    computed once for a seed. A model without dropout is sampled once, whatever is asked for.
    """

    def __init__(
        self,
        forward: Callable[[Any, jax.Array], Any],
        variables: Any,
        example: np.ndarray,
        num_samples: int,
        masks: MaskKind = "stratified",
        min_tile: int = 1,
    ) -> None:
        """`example` is one input, without a batch axis."""
        if not 1 <= num_samples <= MAX_SAMPLES:
            raise BabnError(
                f"The number of samples must be from 1 to {MAX_SAMPLES:,}, not {num_samples}."
            )
        self._variables = variables
        self._devices = jax.local_devices()
        on_cpu = self._devices[0].platform == "cpu"
        # XLA spreads one small program poorly over a CPU's cores, so each core gets its own tile.
        self.workers = max(len(self._devices), usable_cores() if on_cpu else 1)

        def stochastic(key: jax.Array, inputs: jax.Array, variables: Any) -> Any:
            return forward(variables, inputs)

        sites, activations = find_sites(stochastic, jax.random.key(0), (example[None], variables))
        self.num_samples = num_samples if sites else 1
        self._blocks, self._block_size = split_into_blocks(self.num_samples)
        weights = max(np.size(leaf) for leaf in jax.tree.leaves(variables))
        activations = activations if sites else 16 * example.size
        self.tile, self._parts, chunk = choose_tiling(
            self._block_size, activations, weights, on_cpu, min_tile
        )
        self._tile_shape = jax.ShapeDtypeStruct((self.tile, *example.shape), example.dtype)

        @jax.jit
        def prepare(variables: Any, seed: jax.Array, block: jax.Array, part: jax.Array) -> Any:
            key = jax.random.fold_in(jax.random.key(seed), block)
            sample = monte_carlo(
                stochastic,
                self._block_size,
                masks=masks,
                chunk_size=chunk,
                part=(part, self._parts),
            )
            return hoist(lambda inputs: sample(key, inputs, variables), self._tile_shape)

        self._prepare = prepare
        self._prepared = functools.lru_cache(maxsize=1)(self._prepare_on_devices)

    def use(self, variables: Any) -> None:
        """Switch to other weights of the same shapes, with no new compilation."""
        self._variables = variables
        self._prepared.cache_clear()

    def lower(self) -> jax.stages.Lowered:
        """The program that runs for each tile, for inspection."""
        return _run.lower(self._prepared(0, 0)[0][0], self._tile_shape)

    def samples(self, inputs: np.ndarray, seed: int) -> Any:
        """Return every sample's outputs, as NumPy arrays (T, N, ...)."""
        tiles, blocks = self._tiles(inputs), []
        for block in range(self._blocks):
            outputs = self._map_block(
                seed, block, tiles, lambda _, parts: join(jax.device_get(parts), 0)
            )
            blocks.append(join(outputs, 1))
        return jax.tree.map(lambda x: x[: self.num_samples, : len(inputs)], join(blocks, 0))

    def summarise(
        self,
        inputs: np.ndarray,
        seed: int,
        measure: jax.tree_util.Partial,
        finish: jax.tree_util.Partial,
    ) -> Any:
        """Return `finish(Moments of measure(outputs))` for each input, in memory that ignores T.

        Both functions are compiled. `measure` maps arrays (T, n, ...) to others like them.
        """
        tiles = self._tiles(inputs)
        so_far: list[Any] = [None] * len(tiles)  # each tile's moments, and at last its result

        def add(seen: int, index: int, parts: list[Any]) -> Any:
            count = min(self._block_size, self.num_samples - seen)
            merged = _accumulate(so_far[index], seen, parts, count, measure)
            if seen + count < self.num_samples:
                return jax.block_until_ready(merged)
            return jax.device_get(_run(finish, merged))

        for block in range(self._blocks):
            so_far = self._map_block(
                seed, block, tiles, functools.partial(add, block * self._block_size)
            )
        return jax.tree.map(lambda x: x[: len(inputs)], join(so_far, 0))

    def _prepare_on_devices(self, seed: int, block: int) -> list[list[Any]]:
        parts = [
            self._prepare(self._variables, np.uint32(seed), block, part)
            for part in range(self._parts)
        ]
        return [jax.device_put(parts, device) for device in self._devices]

    def _tiles(self, inputs: np.ndarray) -> list[np.ndarray]:
        padding = [(0, -len(inputs) % self.tile)] + [(0, 0)] * (inputs.ndim - 1)
        return list(np.pad(inputs, padding).reshape(-1, self.tile, *inputs.shape[1:]))

    def _map_block(
        self, seed: int, block: int, tiles: list[np.ndarray], use: Callable[[int, list[Any]], Any]
    ) -> list[Any]:
        """Sample one block on every tile, and return `use(tile's index, each part's outputs)`."""
        networks = self._prepared(seed, block)

        def run_part(tile: np.ndarray, network: Any) -> Any:
            return jax.block_until_ready(_run(network, tile))

        with ThreadPoolExecutor(self.workers) as pool, ThreadPoolExecutor(self.workers) as spare:

            def run_tile(index: int) -> Any:
                each: Any = spare.map if len(tiles) < self.workers else map
                parts = each(
                    functools.partial(run_part, tiles[index]), networks[index % len(networks)]
                )
                return use(index, list(parts))

            return list(pool.map(run_tile, range(len(tiles))))


def join(trees: list[Any], axis: int = 0) -> Any:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis), *trees)


@jax.jit
def summarise_block(
    outputs: Any, measure: jax.tree_util.Partial, finish: jax.tree_util.Partial
) -> Any:
    """`Sampler.summarise` for samples that are already drawn."""
    return finish(_accumulate(None, 0, [outputs], len(jax.tree.leaves(outputs)[0]), measure))


@jax.jit
def _run(function: jax.tree_util.Partial, argument: Any) -> Any:
    return function(argument)


@functools.partial(jax.jit, static_argnames="count")
def _accumulate(
    so_far: Moments | None, seen: int, parts: list[Any], count: int, measure: Any
) -> Moments:
    """Merge a block of `count` samples into the moments of the `seen` before it."""
    values = measure(jax.tree.map(lambda *xs: jnp.concatenate(xs)[:count], *parts))
    mean = jax.tree.map(lambda x: x.mean(axis=0), values)
    # Measured from the first sample, equal samples have a variance of exactly 0.
    variance = jax.tree.map(lambda x: jnp.var(x - x[:1], axis=0), values)
    if so_far is None:
        return Moments(mean, variance)
    share = count / (seen + count)
    gap = jax.tree.map(jnp.subtract, mean, so_far.mean)
    return Moments(
        jax.tree.map(lambda old, gap: old + share * gap, so_far.mean, gap),
        jax.tree.map(
            lambda old, new, gap: (1 - share) * (old + share * gap**2) + share * new,
            so_far.variance,
            variance,
            gap,
        ),
    )
