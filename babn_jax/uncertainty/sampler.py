"""Running `monte_carlo` over any number of inputs and samples, with one compiled program."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np
from chex import ArrayTree
from jax.tree_util import Partial

from babn_jax.uncertainty.masked_forward import Forward, masked_forward
from babn_jax.uncertainty.masks import MaskKind, split_into_blocks
from babn_jax.uncertainty.moments import Moments, accumulate
from babn_jax.uncertainty.sampling import block_key, monte_carlo
from babn_jax.xla.hoisting import hoist
from babn_jax.xla.tiling import choose_tiling, cut, queued

Tree = TypeVar("Tree")
Result = TypeVar("Result")

# The model is inspected on a batch of this size. It is a prime, so that the batch's axis can be
# recognised in a mask's shape even after a reshape.
_PROBE_BATCH = 1009
_ACTIVATIONS_PER_INPUT_VALUE = 16  # a guess, for a model whose dropout does not show their size
_BLOCKS_KEPT, _QUEUED_TILES, _FEW = 2, 16, 4
_IN_A_TRUNK = 3  # the same for a trunk that starts by shrinking its input


class Dropouts(NamedTuple):
    """What sampling would switch on in a model."""

    rates: set[float]
    activations: int  # the most values that a dropout layer sees of one input
    differ_by_row: bool  # whether some mask is not shared by the whole batch


def find_dropouts(forward: Forward, example: np.ndarray, variables: ArrayTree) -> Dropouts:
    """Trace `forward(key, inputs, variables)` for inputs like `example`, and compute nothing."""
    found = []
    batch = jax.ShapeDtypeStruct((_PROBE_BATCH, *example.shape), example.dtype)

    def trace(*args: ArrayTree) -> None:
        masked = masked_forward(forward, jax.random.key(0), args)
        by_row = any(size % _PROBE_BATCH == 0 for site in masked.sites for size in site.shape)
        activations = max(1, masked.largest_input // _PROBE_BATCH)
        found.append(Dropouts({site.rate for site in masked.sites}, activations, by_row))

    jax.eval_shape(trace, batch, variables)
    return found.pop()


class Sampler(Generic[Tree]):
    """Samples `forward(variables, inputs)` on tiles of a fixed size, spread over the devices.

    Whatever does not depend on the inputs (folded weights, transformed kernels, masks) is
    computed once for a seed. A model without dropout runs once, whatever is asked for.
    """

    def __init__(
        self,
        forward: Callable[[Any, jax.Array], Tree],
        variables: ArrayTree,
        example: np.ndarray,
        num_samples: int | None,
        masks: MaskKind = "stratified",
        min_tile: int = 1,
        heavy_trunk: bool = False,
        largest_kernel: int | None = None,
        outputs: int = 0,
    ) -> None:
        """`example` is one input, with no batch axis. `num_samples=None` leaves dropout off.

        `heavy_trunk` says that the part before the first dropout costs more than all the samples.
        `largest_kernel` is the size that tiles are chosen for, by default that of the largest variable.
        `outputs` is the most values that one pass returns, where that may exceed its activations.
        """
        self._devices = jax.local_devices()
        self._prepared = functools.lru_cache(maxsize=_BLOCKS_KEPT)(self._prepare_on_devices)
        self._variables: ArrayTree = ()
        self.use(variables)

        def with_key(key: jax.Array, inputs: jax.Array, variables: ArrayTree) -> Tree:
            return forward(variables, inputs)

        found = find_dropouts(with_key, example, variables) if num_samples else None
        dropouts = found if found and found.rates else None
        self.has_dropout = dropouts is not None
        self.num_samples = num_samples if num_samples and dropouts else 1
        self._blocks, self._block_size = split_into_blocks(self.num_samples)
        self.tile, self._parts, chunk, self.workers, self.queues = choose_tiling(
            self._block_size,
            dropouts.activations if dropouts else _ACTIVATIONS_PER_INPUT_VALUE * example.size,
            largest_kernel or max(np.size(leaf) for leaf in jax.tree.leaves(variables)),
            min_tile,
            # An answer must not depend on the place of its input in a tile.
            max_tile=1 if dropouts and dropouts.differ_by_row else None,
            trunk_activations=_IN_A_TRUNK * example.size if heavy_trunk else None,
            outputs=outputs,
        )
        self._one = jax.ShapeDtypeStruct(example.shape, example.dtype)
        # On a CPU a tile is small already, and one program gives the same digits in any batch.
        self._most_for_small = min(_FEW, self.tile // 2) if self.queues and min_tile == 1 else 0

        def one_part(fixed: tuple[ArrayTree, jax.Array, int], inputs: jax.Array) -> ArrayTree:
            variables, key, part = fixed
            if not dropouts:
                return jax.tree.map(lambda x: x[None], forward(variables, inputs))
            sample = monte_carlo(
                with_key,
                self._block_size,
                masks=masks,
                chunk_size=chunk,
                part=(part, self._parts),
                batched=True,
            )
            return sample(key, inputs, variables)

        @functools.partial(jax.jit, static_argnames="tile")
        def prepare(
            variables: ArrayTree, seed: jax.Array, block: int, part: int, tile: int
        ) -> Partial:
            return hoist(one_part, (variables, block_key(seed, block), part), self._shape_of(tile))

        self._prepare = prepare

    @property
    def has_one_block(self) -> bool:
        """Whether the `measure` of `summarise` sees all of an input's samples at once."""
        return self._blocks == 1

    def use(self, variables: ArrayTree) -> None:
        """Switch to these weights. Others of the same shapes need no new compilation."""
        leaves, old = jax.tree.leaves(variables), jax.tree.leaves(self._variables)
        if len(leaves) != len(old) or any(map(operator.is_not, leaves, old)):
            self._variables = jax.tree.map(lambda x: x, variables)  # the caller may edit its dicts
            self._placed: ArrayTree = None
            self._prepared.cache_clear()

    def lower(self) -> jax.stages.Lowered:
        """The program that runs for each tile, for inspection."""
        (first_part, *_), *_ = self._prepared(0, 0, self.tile)
        return _run.lower(first_part, self._shape_of(self.tile))

    def samples(
        self, inputs: np.ndarray, seed: int, keep: Callable[[Tree], Tree] = lambda outputs: outputs
    ) -> Tree:
        """Return every sample's outputs, or what `keep` leaves of them, as NumPy arrays (T, N, ...)."""
        tiles, blocks = cut(inputs, self.tile), []
        for block in range(self._blocks):
            outputs = self._map_block(
                seed, block, tiles, lambda _, parts: [*map(keep, parts)], to_host=True
            )
            blocks.append(join([join(parts) for parts in outputs], axis=1))
        return jax.tree.map(lambda x: x[: self.num_samples, : len(inputs)], join(blocks))

    def summarise(
        self,
        inputs: np.ndarray,
        seed: int,
        measure: Callable[[Tree], ArrayTree],
        finish: Callable[[Moments], Result],
    ) -> Result:
        """Return `finish(Moments of measure(outputs))` for each input, in memory that ignores T.

        Both functions are compiled, so pass them as a `Partial`. `measure` maps arrays (T, n, ...)
        to others like them.
        """
        tiles = cut(inputs, 1 if len(inputs) <= self._most_for_small else self.tile)
        so_far: list[Any] = [None] * len(tiles)  # each tile's moments, and at last its result

        def add(seen: int, index: int, parts: list[Tree]) -> Moments | Result:
            count = min(self._block_size, self.num_samples - seen)
            merged = accumulate(so_far[index], seen, parts, count, measure)
            return merged if seen + count < self.num_samples else _run(finish, merged)

        for block in range(self._blocks):
            add_block = functools.partial(add, block * self._block_size)
            so_far = self._map_block(
                seed, block, tiles, add_block, to_host=block == self._blocks - 1
            )
        return jax.tree.map(lambda x: x[: len(inputs)], join(so_far))

    def _shape_of(self, tile: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((tile, *self._one.shape), self._one.dtype)

    def _prepare_on_devices(self, seed: int, block: int, tile: int) -> list[list[Partial]]:
        """For each device, and each part of the block, the function that samples a tile."""
        if self._placed is None:
            self._placed = jax.device_put(self._variables) if self.queues else self._variables
        parts = [
            self._prepare(self._placed, np.uint32(seed), block, part, tile)
            for part in range(self._parts)
        ]
        return [jax.device_put(parts, device) for device in self._devices]

    def _map_block(
        self,
        seed: int,
        block: int,
        tiles: list[np.ndarray],
        use: Callable[[int, list[Tree]], Result],
        to_host: bool,
    ) -> list[Result]:
        """Sample one block on every tile, and return `use(tile's index, each part's outputs)`."""
        on_devices = self._prepared(seed, block, len(tiles[0]))
        collect = jax.device_get if to_host else jax.block_until_ready

        def send(index: int, each: Callable[..., Iterable[Tree]] = map) -> Result:
            parts = on_devices[index % len(on_devices)]
            return use(index, list(each(lambda part: wait(_run(part, tiles[index])), parts)))

        wait = (lambda outputs: outputs) if self.queues else jax.block_until_ready
        if self.queues:
            return queued(map(send, range(len(tiles))), collect, _QUEUED_TILES * len(on_devices))
        with ThreadPoolExecutor(self.workers) as pool, ThreadPoolExecutor(self.workers) as spare:
            each = spare.map if len(tiles) < self.workers else map
            return list(pool.map(lambda index: collect(send(index, each)), range(len(tiles))))


def join(trees: Sequence[Tree], axis: int = 0) -> Tree:
    """Concatenate pytrees of one structure, leaf by leaf."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis), *trees)


@jax.jit
def _run(function: Callable[[Tree], Result], argument: Tree) -> Result:
    return function(argument)
