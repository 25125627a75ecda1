"""Dropout inside JAX's transforms: trace the model with placeholders for its masks, then fill them.

A mask cannot simply be handed to a layer. `jax.checkpoint` and `jit` trace a function once and
replay it, and `scan` traces one step for all. So each layer leaves a placeholder in the traced
program, and every place where one occurs gets a mask of its own. A placeholder takes the key that
the layer would use in training. Where that key differs between the members of a `vmap` or the steps
of a `scan`, so does the mask.

This leans on JAX's internals. `masked_forward` has the plain path for when those have changed.
"""

from __future__ import annotations

import functools
import itertools
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from chex import ArrayTree
from jax.extend import core

from babn_jax.uncertainty.masks import Site
from babn_jax.xla import internals
from babn_jax.xla.internals import Jaxpr

Place = tuple[int, ...]
"""The numbers of the equations, and of their bodies, that lead to a placeholder."""

_MASK, _KEY = "babn_mask", "babn_key"
_CALLS = ("jit", "pjit", "closed_call", "remat2", "checkpoint")


class Placeholders:
    """The `MaskSource` that leaves placeholders."""

    def mask(self, site: Site, key: jax.Array, input_size: int) -> jax.Array:
        data = jax.random.key_data(key)
        return _primitive(_MASK).bind(data, shape=site.shape, rate=site.rate, size=input_size)

    def new_key(self, varying_with: ArrayTree) -> jax.Array:
        arrays = [x for x in jax.tree.leaves(varying_with) if isinstance(x, jax.core.Tracer)]
        data = _primitive(_KEY).bind(*jax.lax.stop_gradient(arrays), shape=(2,))
        return jax.random.wrap_key_data(data, impl="threefry2x32")


class Found(NamedTuple):
    place: Place
    site: Site  # its shape starts with one axis for each `scan` around it
    input_size: int


def find(jaxpr: Jaxpr) -> list[Found]:
    """Return the masks' placeholders, in the order of the program."""
    body, _ = internals.opened(jaxpr)
    return list(_find(jaxpr, [frozenset()] * len(body.invars), (), ()))


def _find(
    jaxpr: Jaxpr, varying: Sequence[frozenset[int]], place: Place, loops: tuple[int, ...]
) -> Iterator[Found]:
    """`loops` has the lengths of the scans around `jaxpr`; `varying`, those that change each input."""
    body, _ = internals.opened(jaxpr)
    changed_by = dict(zip(body.invars, varying, strict=True))
    for number, equation in enumerate(body.eqns):
        name, params = equation.primitive.name, equation.params
        operands = [
            changed_by.get(atom, frozenset()) if isinstance(atom, core.Var) else frozenset()
            for atom in equation.invars
        ]
        result = frozenset(range(len(loops))) if name == _KEY else frozenset().union(*operands)
        changed_by |= dict.fromkeys(equation.outvars, result)
        if name == _MASK:
            steps = [length if depth in result else 1 for depth, length in enumerate(loops)]
            site = Site(params["rate"], (*steps, *params["shape"]))
            yield Found((*place, number), site, params["size"])
        elif name != _KEY and _holds_placeholders(equation):
            inner_loops = loops
            if name == "scan":
                fixed, _ = _scan_layout(equation)
                operands[fixed:] = [result | {len(loops)}] * (len(operands) - fixed)
                inner_loops = (*loops, params["length"])
            elif name == "cond":
                _, *operands = operands
            elif name not in _CALLS or params.get("differentiated"):
                where = "the gradient of a checkpoint" if name in _CALLS else f"JAX's `{name}`"
                raise ValueError(f"monte_carlo cannot sample a model that runs inside {where}.")
            for index, inner in enumerate(_bodies(equation)):
                yield from _find(inner, operands, (*place, number, index), inner_loops)


def fill(
    jaxpr: Jaxpr,
    key: jax.Array,
    masks: Mapping[Place, jax.Array],
    place: Place,
    steps: tuple[jax.Array, ...],
    *args: jax.Array,
) -> list[jax.Array]:
    """Run `jaxpr` on `args` with these masks. `steps` counts in each scan that is around it."""
    body, values = internals.opened(jaxpr)
    values |= zip(body.invars, args, strict=True)
    for special, group in itertools.groupby(
        range(len(body.eqns)), lambda number: _holds_placeholders(body.eqns[number])
    ):
        if not special:
            values = internals.run([body.eqns[number] for number in group], values, body)
            continue
        for number in group:
            equation = body.eqns[number]
            operands = internals.read(equation.invars, values)
            results = _fill_equation(equation, key, masks, (*place, number), steps, operands)
            values |= zip(equation.outvars, results, strict=True)
    return internals.read(body.outvars, values)


def _fill_equation(
    equation: core.JaxprEqn,
    key: jax.Array,
    masks: Mapping[Place, jax.Array],
    place: Place,
    steps: tuple[jax.Array, ...],
    operands: list[jax.Array],
) -> list[jax.Array]:
    name, params = equation.primitive.name, equation.params
    if name == _MASK:
        mask = masks[place]
        for step in steps:
            mask = mask[step % len(mask)]
        return [mask]
    if name == _KEY:
        own = jax.random.fold_in(key, zlib.crc32(repr(place).encode()))
        own = functools.reduce(jax.random.fold_in, steps, own)
        return [jax.random.bits(own, params["shape"], jnp.uint32)]
    bodies = [
        functools.partial(fill, inner, key, masks, (*place, index))
        for index, inner in enumerate(_bodies(equation))
    ]
    if name == "cond":
        which, *rest = operands
        return jax.lax.switch(which, [functools.partial(body, steps) for body in bodies], *rest)
    (body,) = bodies
    if name != "scan":
        return body(steps, *operands)
    fixed, carried = _scan_layout(equation)

    def one_step(carry: list[jax.Array], row: tuple[jax.Array, list[jax.Array]]) -> Any:
        step, xs = row
        results = body((*steps, step), *operands[:fixed], *carry, *xs)
        return results[:carried], results[carried:]

    rows = jnp.arange(params["length"]), operands[fixed + carried :]
    carry, ys = jax.lax.scan(
        one_step, operands[fixed : fixed + carried], rows, reverse=params["reverse"]
    )
    return [*carry, *ys]


def _scan_layout(equation: core.JaxprEqn) -> tuple[int, int]:
    """Count a scan's fixed and its carried operands. The others lose an axis inside the loop."""
    body, _ = internals.opened(equation.params["jaxpr"])

    def unchanged(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))

    carried = unchanged(equation.outvars, body.outvars)
    return unchanged(equation.invars, body.invars) - carried, carried


def _bodies(equation: core.JaxprEqn) -> list[Jaxpr]:
    params = equation.params
    return [
        each for each in [*params.values(), *params.get("branches", ())] if hasattr(each, "eqns")
    ]


def _holds_placeholders(equation: core.JaxprEqn) -> bool:
    return equation.primitive.name in (_MASK, _KEY) or any(
        _holds_placeholders(inner) for body in _bodies(equation) for inner in body.eqns
    )


@functools.cache
def _primitive(name: str) -> core.Primitive:
    from jax.interpreters import batching

    primitive, dtype = core.Primitive(name), jnp.bool if name == _MASK else jnp.uint32
    primitive.def_abstract_eval(lambda *_, shape, **params: jax.core.ShapedArray(shape, dtype))

    def for_each_member(
        args: Sequence[jax.Array], axes: Sequence[int | None], shape: tuple[int, ...], **params: Any
    ) -> tuple[jax.Array, int]:
        pairs = zip(args, axes, strict=True)
        members = next(x.shape[axis] for x, axis in pairs if axis is not None)
        return primitive.bind(*args, shape=(members, *shape), **params), 0

    batching.primitive_batchers[primitive] = for_each_member
    return primitive
