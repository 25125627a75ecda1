"""Partial evaluation: do the part of a function that ignores its arguments only once."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Var


def transparent_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` that `hoist` can see into. Newer JAX inlines too late for that on `inline=True`."""
    early: Any = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True
    return jax.jit(function, inline=early)


def hoist(function: Callable[..., Any], *example: Any) -> jax.tree_util.Partial:
    """Compute all that `function` can without its arguments, and return the rest of it.

    The result takes arguments shaped like `example`. It is a pytree that holds the
    values already computed, so it can enter a loop or be returned from `jax.jit`.

    >>> weights = jax.numpy.arange(3.0)
    >>> rest = hoist(lambda x: x * (weights**2).sum(), 1.0)
    >>> [float(value) for value in jax.tree.leaves(rest)], float(rest(2.0))
    ([5.0], 10.0)
    """
    traced, output_shapes = jax.make_jaxpr(function, return_shape=True)(*example)
    jaxpr = traced.jaxpr
    arguments = list(jaxpr.invars)
    varying = set(arguments)
    early = []
    for equation in jaxpr.eqns:
        if varying.isdisjoint(_variables(equation.invars)):
            early.append(equation)
        else:
            varying.update(equation.outvars)

    # Dicts, not sets: a stable order lets the compilation cache recognise the program.
    needed = dict.fromkeys(_variables(jaxpr.outvars))
    late: list[JaxprEqn] = []
    for equation in reversed(jaxpr.eqns):
        # A stored broadcast would take memory, where a repeated one is fused away.
        repeated = equation.primitive.name in ("broadcast_in_dim", "iota")
        is_late = repeated or not varying.isdisjoint(equation.outvars)
        if is_late and any(output in needed for output in equation.outvars):
            late.insert(0, equation)
            for output in equation.outvars:
                needed.pop(output, None)
            needed.update(dict.fromkeys(_variables(equation.invars)))
    stored = [variable for variable in needed if variable not in varying]

    def evaluate(
        inputs: list[Var], equations: list[JaxprEqn], outputs: list[Any], *values: Any
    ) -> Any:
        part = type(jaxpr)([], inputs, outputs, equations, debug_info=_unnamed(jaxpr))
        return jax.core.eval_jaxpr(part, [], *values)

    def rest(values: list[jax.Array], *args: Any) -> Any:
        outputs = evaluate(stored + arguments, late, jaxpr.outvars, *values, *jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(output_shapes), outputs)

    values = evaluate(list(jaxpr.constvars), early, stored, *traced.consts)
    return jax.tree_util.Partial(rest, values)


def _variables(atoms: Iterable[Any]) -> list[Var]:
    return [atom for atom in atoms if isinstance(atom, Var)]


def _unnamed(jaxpr: Any) -> Any:
    return jaxpr.debug_info._replace(arg_names=None, result_paths=None)
