"""Losses, one value an example."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int


def cross_entropy(
    logits: Float[Array, "N K"], labels: Int[Array, " N"], smoothing: float = 0.0
) -> Float[Array, " N"]:
    targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), smoothing)
    return optax.softmax_cross_entropy(logits, targets)


def gaussian_nll(means: Array, variances: Array, targets: Array) -> Array:
    return 0.5 * (jnp.log(2 * jnp.pi * variances) + (targets - means) ** 2 / variances)


def beta_nll(means: Array, variances: Array, targets: Array, beta: float = 0.5) -> Array:
    """The Gaussian loss weighted by variance**beta (Seitzer et al., arXiv 2203.09168).

    Unweighted, it stops fitting the mean wherever it predicts a high variance.
    """
    return gaussian_nll(means, variances, targets) * jax.lax.stop_gradient(variances**beta)
