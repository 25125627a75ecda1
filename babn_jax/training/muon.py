"""Muon (Jordan et al., 2024), for kernels."""

import jax
import jax.numpy as jnp
import optax

from babn_jax.models.roles import Role, Roles, map_with_roles

_QUINTIC = (3.4445, -4.7750, 2.0315)  # lifts every singular value towards 1
_ITERATIONS = 3


def muon(
    momentum: float, at_rate: optax.GradientTransformation, roles: Roles
) -> optax.GradientTransformation:
    return optax.chain(
        optax.trace(momentum, nesterov=True),
        optax.stateless_with_tree_map(lambda update, _: orthogonalise(update)),
        at_rate,
        optax.stateless(lambda *trees: map_with_roles(_keep_unit_filters, roles, *trees)),
    )


def orthogonalise(update: jax.Array) -> jax.Array:
    """The Newton-Schulz iteration on the matrix whose columns are the filters.

    It runs on the small Gram matrix, which takes under half the time of optax's form.
    """
    matrix = update.reshape(-1, update.shape[-1])
    inputs, outputs = matrix.shape
    tall = matrix if inputs >= outputs else matrix.T
    with jax.default_matmul_precision("highest"):  # the Gram matrix squares rounding errors
        gram = tall.T @ tall
        energy, identity = jnp.trace(gram) + 1e-16, jnp.eye(len(gram))
        gram, factor = gram / energy, identity * jax.lax.rsqrt(energy)
        for _ in range(_ITERATIONS):
            step = _QUINTIC[0] * identity + _QUINTIC[1] * gram + _QUINTIC[2] * gram @ gram
            gram, factor = step @ gram @ step, factor @ step
    tall = tall @ factor
    return (tall if inputs >= outputs else tall.T).reshape(update.shape)


def _keep_unit_filters(role: Role, update: jax.Array, kernel: jax.Array) -> jax.Array:
    """Rescale a kernel as it is updated, so that its filters have unit length on average.

    The learning rate is then a share of the weights. That needs batch norm to follow, or it would
    change the outputs.
    """
    if role is not Role.NORMALISED_KERNEL:
        return update
    squared_length = jnp.sum(kernel**2) / kernel.shape[-1]
    length = jnp.sqrt(jnp.where((squared_length > 0) & update.any(), squared_length, 1))
    return update + kernel * (1 / length - 1)
