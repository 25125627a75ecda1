"""Monte Carlo dropout as a transform of any Linen forward pass."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from babn_jax.uncertainty.masks import MaskKind, Site, draw_masks, split_into_blocks
from babn_jax.xla.hoisting import hoist, transparent_jit

Forward = Callable[..., Any]
"""`forward(key, *args)`, returning any pytree of arrays."""

# Rough bound on the dropout layers' activations that one chunk of samples holds.
_CHUNK_ELEMENTS = 2**25


def monte_carlo(
    forward: Forward,
    num_samples: int,
    *,
    masks: MaskKind = "stratified",
    chunk_size: int | None = None,
    part: tuple[jax.Array | int, int] = (0, 1),
) -> Forward:
    """Turn `forward(key, *args)` into a jitted function whose outputs gain a leading T axis.

    Every `nn.Dropout` that `forward` calls is switched on, whatever its `deterministic`
    flag, so call the model in evaluation mode and batch norm stays frozen. A sample is a
    network: its masks depend on the key, T and its index, and serve every row of the
    leading (batch) axis. All that comes before the first dropout is computed once.

    Args:
        forward: The forward pass. Each sample gets its own key, for any other noise.
        num_samples: T.
        masks: "stratified" drops each unit in the expected share of the samples, which
            lowers the error of their mean. "independent" is plain MC dropout.
        chunk_size: How many samples are vectorised at a time. It changes speed and
            memory, not the result. By default it follows the size of the activations.
        part: `(i, n)` gives only the i-th of n equal runs of the samples, so that n workers
            can share them. It needs T of at most 50.

    >>> model = nn.Dropout(0.5, deterministic=True)
    >>> sample = monte_carlo(lambda key, x: model.apply({}, x), num_samples=10)
    >>> samples = sample(jax.random.key(0), jnp.ones((1, 3)))
    >>> samples.shape, samples.mean(axis=0).tolist()
    ((10, 1, 3), [[1.0, 1.0, 1.0]])
    """
    num_blocks, block_size = split_into_blocks(num_samples)
    if masks not in ("stratified", "independent"):
        raise ValueError(f"masks must be 'stratified' or 'independent', not {masks!r}")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"chunk_size must be at least 1, not {chunk_size}")

    if part[1] > 1 and (num_blocks > 1 or num_samples % part[1]):
        raise ValueError(f"{num_samples} samples do not split into {part[1]} parts")
    part_size = block_size // part[1]

    @transparent_jit
    def sample(key: jax.Array, *args: Any) -> Any:
        sites, elements = find_sites(forward, key, args)
        chunk = chunk_size or max(1, _CHUNK_ELEMENTS // elements)

        def with_masks(key: jax.Array, kept: list[jax.Array]) -> Any:
            in_call_order = iter(kept)
            return _call_with_dropout(forward, key, args, lambda site, x: next(in_call_order))

        mask_shapes = [jax.ShapeDtypeStruct(site.shape, bool) for site in sites]
        one_sample = hoist(with_masks, key, mask_shapes)

        def one_block(block: jax.Array | int) -> Any:
            mask_key, noise_key = jax.random.split(jax.random.fold_in(key, block))
            noise = jax.random.split(noise_key, block_size)
            kept = draw_masks(mask_key, sites, block_size, masks)
            noise, kept = jax.tree.map(
                lambda x: jax.lax.dynamic_slice_in_dim(x, part[0] * part_size, part_size),
                (noise, kept),
            )
            if chunk >= part_size:
                return jax.vmap(one_sample)(noise, kept)
            return jax.lax.map(lambda drawn: one_sample(*drawn), (noise, kept), batch_size=chunk)

        if num_blocks == 1:
            return one_block(0)
        blocks = jax.lax.map(one_block, jnp.arange(num_blocks))
        return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[:num_samples], blocks)

    return sample


def find_sites(forward: Forward, key: jax.Array, args: tuple[Any, ...]) -> tuple[list[Site], int]:
    """Return the dropout calls in order, and the size of the largest input to one."""
    sites, sizes = [], [1]

    def record(site: Site, x: jax.Array) -> jax.Array:
        sites.append(site)
        sizes.append(x.size)
        return jnp.ones(site.shape, bool)

    jax.eval_shape(lambda: _call_with_dropout(forward, key, args, record))
    return sites, max(sizes)


def _call_with_dropout(
    forward: Forward,
    key: jax.Array,
    args: tuple[Any, ...],
    mask_for: Callable[[Site, jax.Array], jax.Array],
) -> Any:
    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if not (isinstance(layer, nn.Dropout) and context.method_name == "__call__"):
            return call(*args, **kwargs)
        x = args[0] if args else kwargs["inputs"]
        if layer.rate in (0, 1):
            return x * (1 - layer.rate)
        shared = {axis % x.ndim for axis in layer.broadcast_dims}
        if x.ndim > 1:  # a vector is one example with no batch axis
            shared.add(0)
        shape = tuple(1 if axis in shared else size for axis, size in enumerate(x.shape))
        return jnp.where(mask_for(Site(layer.rate, shape), x), x * (1 / (1 - layer.rate)), 0)

    # An inner jit or scan would replay a cached trace, and its layers would miss their masks.
    with nn.intercept_methods(intercept), jax.disable_jit():
        return forward(key, *args)
