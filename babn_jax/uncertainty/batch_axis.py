"""Telling a batch, whose rows may share a mask, from a leading axis whose rows meet.

The nodes of a graph and the tokens of an unbatched sequence meet, and sharing their masks would
change the variance. So the model is traced once more, with a prime number of rows, which can be
recognised in every shape. This leans on JAX's internals. If it fails, no masks are shared.
"""

import math
from collections.abc import Iterator, Sequence

import jax
from chex import ArrayTree
from jax.extend import core

from babn_jax.xla.internals import Jaxpr

PROBE_ROWS = 211
Shape = tuple[int, ...]


def with_probe_rows(args: Sequence[ArrayTree]) -> list[ArrayTree] | None:
    """The arguments' shapes with `PROBE_ROWS` rows, or None where no argument has several rows."""
    bare = [arg for arg in args if getattr(arg, "ndim", 0)]
    # Weights come as a tree, and their leading sizes differ.
    inputs = bare or [arg for arg in args if len(leading_sizes(arg)) == 1][-1:]
    rows = leading_sizes(inputs[:1])
    if rows <= {1}:
        return None

    def resized(leaf: jax.Array) -> jax.ShapeDtypeStruct | jax.Array:
        if leading_sizes(leaf) != rows:
            return leaf
        return jax.ShapeDtypeStruct((PROBE_ROWS, *leaf.shape[1:]), leaf.dtype)

    return [
        jax.tree.map(resized, arg) if any(arg is each for each in inputs) else arg for arg in args
    ]


def leading_sizes(tree: ArrayTree) -> set[int]:
    return {leaf.shape[0] for leaf in jax.tree.leaves(tree) if getattr(leaf, "ndim", 0)}


def rows_meet(jaxpr: Jaxpr) -> bool:
    """Whether a program that was traced with `PROBE_ROWS` rows combines one row with another."""
    return any(map(_combines_rows, _equations(jaxpr)))


def _equations(jaxpr: Jaxpr) -> Iterator[core.JaxprEqn]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in [*equation.params.values(), *equation.params.get("branches", ())]:
            if hasattr(inner, "eqns"):
                yield from _equations(inner)


def _row_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size and size % PROBE_ROWS == 0]


def _combines_rows(equation: core.JaxprEqn) -> bool:
    name, params = equation.primitive.name, equation.params
    inputs, outputs = (
        [getattr(atom.aval, "shape", ()) for atom in atoms]
        for atoms in (equation.invars, equation.outvars)
    )
    # A total over everything, as before a gradient, leaves each row's part as it is.
    if not any(map(_row_axes, inputs)) or not any(outputs):
        return False
    if name == "scan":
        return params["length"] % PROBE_ROWS == 0
    if name == "conv_general_dilated":
        batch_axis, *_ = params["dimension_numbers"].lhs_spec
        return _row_axes(inputs[0]) != [batch_axis]
    if name == "reshape":
        return _cuts_across_rows(inputs[0], outputs[0])
    if name.startswith("cum"):
        return params["axis"] in _row_axes(inputs[0])
    # Rows are summed or picked where their axis vanishes, and paired where it appears twice.
    return max(len(_row_axes(shape)) for shape in outputs) != 1


def _cuts_across_rows(before: Shape, after: Shape) -> bool:
    old, new = min(_row_axes(before)), min(_row_axes(after))
    return (math.prod(before[: old + 1]) // PROBE_ROWS) % math.prod(after[:new]) != 0
