"""Reading and running parts of a traced program (a jaxpr).

This leans on JAX's internals, which may change in any release. So does every module that imports
it, and each of those has a plain path that it takes when `still_works` says no.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
from jax.extend import core

Jaxpr = Any  # open or closed: JAX 0.7 has two classes, and 0.12 has one
Values = dict[Any, jax.Array]  # by the jaxpr's variable


@functools.cache
def still_works(trial: Callable[[], object], consequence: str) -> bool:
    """Trace `trial` once. If it fails, warn that JAX has changed, and of the `consequence`."""
    try:
        jax.eval_shape(trial)
    except Exception as error:  # changed internals can raise anything
        warnings.warn(
            f"babn-jax does not know the internals of JAX {jax.__version__} "
            f"({type(error).__name__}), and takes a plain path: {consequence}.",
            stacklevel=2,
        )
        return False
    return True


def variables(atoms: Iterable[object]) -> list[core.Var]:
    """Leave out the literals among an equation's operands."""
    return [atom for atom in atoms if isinstance(atom, core.Var)]


def read(atoms: Iterable[Any], values: Values) -> list[jax.Array]:
    return [values[atom] if isinstance(atom, core.Var) else atom.val for atom in atoms]


def opened(jaxpr: Jaxpr) -> tuple[Jaxpr, Values]:
    """Return a jaxpr's body, and the values of the constants that it closes over."""
    body: Jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    return body, dict(zip(body.constvars, getattr(jaxpr, "consts", ()), strict=True))


def run(equations: Sequence[core.JaxprEqn], values: Values, parent: Jaxpr) -> Values:
    """Run some of the `parent`'s equations on the known `values`, and return those with theirs."""
    operands = variables(atom for equation in equations for atom in equation.invars)
    inputs = [variable for variable in dict.fromkeys(operands) if variable in values]
    outputs = [variable for equation in equations for variable in equation.outvars]
    unnamed = parent.debug_info._replace(arg_names=None, result_paths=None)
    part = type(parent)([], inputs, outputs, list(equations), debug_info=unnamed)
    results = jax.core.eval_jaxpr(part, [], *read(inputs, values))
    return values | dict(zip(outputs, results, strict=True))
