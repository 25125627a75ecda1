"""A Flax forward pass, rewritten to take its dropout masks as an argument."""

import itertools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import flax
import flax.linen as nn
import jax
import jax.numpy as jnp
from chex import ArrayTree

from babn_jax.uncertainty import placeholders
from babn_jax.uncertainty.flax_layers import MaskSource, MissingStream, dropout_on
from babn_jax.uncertainty.masks import Site
from babn_jax.xla import internals

Forward = Callable[..., Any]
"""`forward(key, *args)`, returning any pytree of arrays."""

_PLAIN = "monte_carlo refuses dropout that runs inside jit, checkpoint, vmap or scan"


class MaskedForward(NamedTuple):
    call: Callable[[jax.Array, Sequence[jax.Array]], ArrayTree]  # (key, one mask for each site)
    sites: list[Site]
    largest_input: int  # the size of the largest array that is masked
    program: object  # as traced; printed, it names every operation

    def draws_noise(self) -> bool:
        """Whether the model makes random numbers of its own. Splitting a key makes none."""
        return bool(re.search(r"\brandom_(bits|gamma)\b", str(self.program)))


def masked_forward(forward: Forward, key: jax.Array, args: Sequence[ArrayTree]) -> MaskedForward:
    """Trace `forward(key, *args)`, with every dropout layer switched on."""
    trace = _with_placeholders if internals.still_works(_trial, _PLAIN) else _in_call_order
    streams = ["dropout"]
    while True:
        try:
            return trace(forward, key, args, streams)
        except MissingStream as missing:
            streams.append(missing.name)


def _with_placeholders(
    forward: Forward, key: jax.Array, args: Sequence[ArrayTree], streams: Collection[str]
) -> MaskedForward:
    jaxpr, shapes = jax.make_jaxpr(
        lambda key: _call(forward, key, args, placeholders.Placeholders(), streams),
        return_shape=True,
    )(key)
    found = placeholders.find(jaxpr)

    def call(key: jax.Array, masks: Sequence[jax.Array]) -> ArrayTree:
        by_place = {each.place: mask for each, mask in zip(found, masks, strict=True)}
        outputs = placeholders.fill(jaxpr, key, by_place, (), (), key)
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    largest = max((each.input_size for each in found), default=1)
    return MaskedForward(call, [each.site for each in found], largest, jaxpr)


def _trial() -> ArrayTree:
    key, layer = jax.random.key(0), nn.Dropout(0.5, deterministic=True)
    masked = _with_placeholders(lambda _: layer.apply({}, jnp.ones(3)), key, (), ["dropout"])
    return masked.call(key, [jnp.ones(3, bool)])


def _in_call_order(
    forward: Forward, key: jax.Array, args: Sequence[ArrayTree], streams: Collection[str]
) -> MaskedForward:
    """The plain path: run the model once to list its layers, and again to hand them their masks."""
    sites, sizes = [], [1]

    def record(site: Site, size: int) -> jax.Array:
        sites.append(site)
        sizes.append(size)
        return jnp.ones(site.shape, bool)

    def call(key: jax.Array, masks: Sequence[jax.Array]) -> ArrayTree:
        remaining = iter(masks)
        return _call(forward, key, args, _Direct(key, lambda *_: next(remaining)), streams)

    jaxpr = jax.make_jaxpr(lambda: _call(forward, key, args, _Direct(key, record), streams))()
    return MaskedForward(call, sites, max(sizes), jaxpr)


class _Direct:
    """The `MaskSource` of the plain path."""

    def __init__(self, key: jax.Array, next_mask: Callable[[Site, int], jax.Array]) -> None:
        self._key, self._next_mask, self._count = key, next_mask, itertools.count()
        self._level = flax.core.tracers.current_trace()

    def mask(self, site: Site, key: jax.Array, input_size: int) -> jax.Array:
        if flax.core.tracers.current_trace() != self._level:
            raise ValueError(f"With JAX {jax.__version__}, {_PLAIN}.")
        return self._next_mask(site, input_size)

    def new_key(self, varying_with: ArrayTree) -> jax.Array:
        return jax.random.fold_in(self._key, next(self._count))


def _call(
    forward: Forward,
    key: jax.Array,
    args: Sequence[ArrayTree],
    source: MaskSource,
    streams: Collection[str],
) -> ArrayTree:
    # An NNX module counts its keys as it runs. Rebuilt here, it may do so inside this trace.
    args = jax.tree.map(lambda leaf: leaf, args)
    with dropout_on(source, streams, args):
        return forward(key, *args)
