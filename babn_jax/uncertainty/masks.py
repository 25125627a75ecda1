"""Dropout masks for a block of samples."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

MaskKind = Literal["stratified", "independent"]
MAX_BLOCK = 50


class Site(NamedTuple):
    """One call of a dropout layer: its rate, and the shape of one sample's mask."""

    rate: float
    shape: tuple[int, ...]


def split_into_blocks(num_samples: int) -> tuple[int, int]:
    """Return the count and size of the fewest equal blocks that hold `num_samples`.

    Masks are drawn a block at a time, so that their memory does not grow with T.

    >>> split_into_blocks(50), split_into_blocks(120)
    ((1, 50), (3, 40))
    """
    if num_samples < 1:
        raise ValueError(f"num_samples must be at least 1, not {num_samples}")
    count = math.ceil(num_samples / MAX_BLOCK)
    return count, math.ceil(num_samples / count)


def draw_masks(key: jax.Array, sites: Sequence[Site], size: int, kind: MaskKind) -> list[jax.Array]:
    """Return for each site a boolean array (size, *site.shape), true where a unit is kept."""
    draw = {"stratified": _stratified, "independent": _independent}[kind]
    masks: dict[int, jax.Array] = {}
    # One draw for all sites of a rate: a deep model then compiles one small program.
    for group, rate in enumerate(sorted({site.rate for site in sites})):
        members = [index for index, site in enumerate(sites) if site.rate == rate]
        ends = np.cumsum([math.prod(sites[index].shape) for index in members])
        kept = draw(jax.random.fold_in(key, group), rate, size, int(ends[-1]))
        for index, part in zip(members, jnp.split(kept, ends[:-1], axis=1), strict=True):
            masks[index] = part.reshape(size, *sites[index].shape)
    return [masks[index] for index in range(len(sites))]


def _independent(key: jax.Array, rate: float, size: int, units: int) -> jax.Array:
    keys = jax.random.split(key, size)
    return jax.lax.map(lambda key: jax.random.uniform(key, (units,)) >= rate, keys)


def _stratified(key: jax.Array, rate: float, size: int, units: int) -> jax.Array:
    """Drop each unit in `rate * size` samples, rounded at random, chosen uniformly.

    This has the distribution of a Latin hypercube cut at `rate`, and needs no sort.
    """
    rounding_key, order_key = jax.random.split(key)
    whole, fraction = divmod(round(rate * size, 9), 1)
    drops = whole + (jax.random.uniform(rounding_key, (units,)) < fraction).astype(jnp.float32)

    def next_sample(drops: jax.Array, samples_left: jax.Array) -> tuple[jax.Array, jax.Array]:
        uniform = jax.random.uniform(jax.random.fold_in(order_key, samples_left), (units,))
        dropped = uniform * samples_left < drops
        return drops - dropped, ~dropped

    _, kept = jax.lax.scan(next_sample, drops, jnp.arange(size, 0, -1))
    return kept
