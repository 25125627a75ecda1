"""The mean and the variance over the samples, gathered a block of samples at a time."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

Tree = TypeVar("Tree")
Result = TypeVar("Result")


class Moments(NamedTuple, Generic[Tree]):
    mean: Tree
    variance: Tree


@functools.partial(jax.jit, static_argnames="count")
def accumulate(
    so_far: Moments[Tree] | None,
    seen: int,
    parts: Sequence[object],
    count: int,
    measure: Callable[[Any], Tree],
) -> Moments[Tree]:
    """Merge the first `count` samples of a block's parts into the moments of the `seen` before."""
    values = measure(jax.tree.map(lambda *xs: jnp.concatenate(xs)[:count], *parts))
    mean = jax.tree.map(lambda x: x.mean(axis=0), values)
    # With the first sample subtracted, equal samples have a variance of exactly 0.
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


@jax.jit
def summarise_samples(
    samples: object, measure: Callable[[Any], Tree], finish: Callable[[Moments[Tree]], Result]
) -> Result:
    """`Sampler.summarise` for samples that are already drawn."""
    first, *_ = jax.tree.leaves(samples)
    return finish(accumulate(None, 0, [samples], len(first), measure))
