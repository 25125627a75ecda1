"""A Flax forward pass, rewritten to take its dropout masks as an argument."""

import functools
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
from babn_jax.uncertainty.batch_axis import PROBE_ROWS, rows_meet, with_probe_rows
from babn_jax.uncertainty.flax_layers import MaskSource, MayShare, MissingStream, dropout_on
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


class _Request(NamedTuple):
    forward: Forward
    streams: Collection[str]
    new_may_share: Callable[[], MayShare]  # each trace starts again at the first mask


def masked_forward(
    forward: Forward, key: jax.Array, args: Sequence[ArrayTree], batched: bool | None = True
) -> MaskedForward:
    """Trace `forward(key, *args)`, with every dropout layer switched on.

    `batched` is as for `monte_carlo`.
    """
    can_look_inside = internals.still_works(_trial, _PLAIN)
    trace, streams = _with_placeholders if can_look_inside else _in_call_order, ["dropout"]
    while True:
        try:
            verdicts = _probe(forward, key, args, streams) if batched is None else None
            if verdicts is None:
                return trace(
                    _Request(forward, streams, lambda: lambda _: batched is not False), key, args
                )
            return trace(
                _Request(forward, streams, functools.partial(_in_turn, verdicts)), key, args
            )
        except MissingStream as missing:
            streams.append(missing.name)


def _probe(
    forward: Forward, key: jax.Array, args: Sequence[ArrayTree], streams: Collection[str]
) -> list[bool] | None:
    """For each mask, whether its leading axis is a batch. None where there are no rows to vary."""
    if (resized := with_probe_rows(args)) is None:
        return None
    verdicts: list[bool] = []

    def record(x: jax.Array) -> bool:
        verdicts.append(x.ndim > 1 and len(x) % PROBE_ROWS == 0)
        return False

    request = _Request(forward, streams, lambda: record)
    try:
        jaxpr = jax.make_jaxpr(lambda *args: _call(request, key, args, _AllKept(key)))(*resized)
        return [] if rows_meet(jaxpr) else verdicts
    except MissingStream:
        raise
    except Exception:  # a model that takes no other number of rows can raise anything
        return []


def _in_turn(verdicts: Sequence[bool]) -> MayShare:
    remaining = iter(verdicts)
    return lambda _: next(remaining, False)


class _AllKept(NamedTuple):
    """The `MaskSource` of a trace that is only inspected."""

    key: jax.Array

    def mask(self, site: Site, key: jax.Array, input_size: int) -> jax.Array:
        return jnp.ones(site.shape, bool)

    def new_key(self, varying_with: ArrayTree) -> jax.Array:
        return jnp.copy(self.key)


def _with_placeholders(
    request: _Request, key: jax.Array, args: Sequence[ArrayTree]
) -> MaskedForward:
    jaxpr, shapes = jax.make_jaxpr(
        lambda key: _call(request, key, args, placeholders.Placeholders()),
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
    request = _Request(lambda _: layer.apply({}, jnp.ones(3)), ["dropout"], lambda: _in_turn([]))
    masked = _with_placeholders(request, key, ())
    return masked.call(key, [jnp.ones(3, bool)])


def _in_call_order(request: _Request, key: jax.Array, args: Sequence[ArrayTree]) -> MaskedForward:
    """The plain path: run the model once to list its layers, and again to hand them their masks."""
    sites, sizes = [], [1]

    def record(site: Site, size: int) -> jax.Array:
        sites.append(site)
        sizes.append(size)
        return jnp.ones(site.shape, bool)

    def call(key: jax.Array, masks: Sequence[jax.Array]) -> ArrayTree:
        remaining = iter(masks)
        return _call(request, key, args, _Direct(key, lambda *_: next(remaining)))

    jaxpr = jax.make_jaxpr(lambda: _call(request, key, args, _Direct(key, record)))()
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
    request: _Request, key: jax.Array, args: Sequence[ArrayTree], source: MaskSource
) -> ArrayTree:
    # An NNX module counts its keys as it runs. Rebuilt here, it may do so inside this trace.
    args = jax.tree.map(lambda leaf: leaf, args)
    with dropout_on(source, request.streams, args, request.new_may_share()):
        return request.forward(key, *args)
