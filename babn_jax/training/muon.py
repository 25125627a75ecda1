"""Muon (Jordan et al., 2024) for convolution kernels that batch norm follows."""

import jax
import jax.numpy as jnp
import optax

_QUINTIC = (3.4445, -4.7750, 2.0315)  # lifts every singular value towards 1
_ITERATIONS = 3


def muon(momentum: float, at_rate: optax.GradientTransformation) -> optax.GradientTransformation:
    return optax.chain(
        optax.trace(momentum, nesterov=True),
        optax.stateless_with_tree_map(lambda update, _: orthogonalise(update)),
        at_rate,
        optax.stateless_with_tree_map(_keep_unit_filters),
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


def _keep_unit_filters(update: jax.Array, kernel: jax.Array) -> jax.Array:
    """Rescale each kernel so that its filters have unit length on average.

    Batch norm follows, so the outputs stay the same, and the learning rate is a share of the weights.
    """
    length = jnp.sqrt(jnp.sum(kernel**2) / kernel.shape[-1])
    return update + kernel * (1 / length - 1)
