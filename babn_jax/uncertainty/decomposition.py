"""The split of predictive uncertainty into its aleatoric and epistemic parts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real


class Uncertainty(NamedTuple):
    """A classifier's mean prediction and its entropies, in nats."""

    probs: Float[Array, "*batch K"]
    total: Float[Array, "*batch"]
    aleatoric: Float[Array, "*batch"]
    epistemic: Float[Array, "*batch"]


class GaussianUncertainty(NamedTuple):
    """A regressor's mean prediction and its variances."""

    mean: Float[Array, "*batch"]
    total: Float[Array, "*batch"]
    aleatoric: Float[Array, "*batch"]
    epistemic: Float[Array, "*batch"]


def entropy(probs: Real[ArrayLike, "*batch K"]) -> Float[Array, "*batch"]:
    """Return the entropy in nats, with 0 ln 0 = 0."""
    return jax.scipy.special.entr(jnp.asarray(probs, jnp.float32)).sum(axis=-1)


def decompose(logits: Real[ArrayLike, "T *batch K"]) -> Uncertainty:
    """Split the entropy of the mean prediction into mean entropy and mutual information.

    Examples:
        >>> parts = decompose(jnp.array([[[99.0, 0.0]], [[0.0, 99.0]]]))
        >>> print(f"{parts.aleatoric[0]:.3f} {parts.epistemic[0]:.3f}")
        0.000 0.693
    """
    samples = jax.nn.softmax(jnp.asarray(logits, jnp.float32))
    return split_entropy(samples.mean(axis=0), entropy(samples).mean(axis=0))


def split_entropy(
    probs: Float[Array, "*batch K"], mean_entropy: Float[Array, "*batch"]
) -> Uncertainty:
    """Finish `decompose` from the samples' mean probabilities and mean entropy."""
    total = entropy(probs)
    # Jensen's inequality holds exactly; rounding may not make the difference negative.
    aleatoric = jnp.minimum(mean_entropy, total)
    return Uncertainty(probs, total, aleatoric, total - aleatoric)


def decompose_gaussian(
    means: Real[ArrayLike, "T *batch"], variances: Real[ArrayLike, "T *batch"]
) -> GaussianUncertainty:
    """Split the variance of a mixture of T Gaussians by the law of total variance.

    Examples:
        >>> parts = decompose_gaussian(jnp.array([[0.0], [2.0]]), jnp.array([[1.0], [9.0]]))
        >>> float(parts.aleatoric[0]), float(parts.epistemic[0]), float(parts.total[0])
        (5.0, 1.0, 6.0)
    """
    aleatoric = jnp.mean(jnp.asarray(variances), axis=0)
    means = jnp.asarray(means)
    epistemic = means.var(axis=0)
    return GaussianUncertainty(means.mean(axis=0), aleatoric + epistemic, aleatoric, epistemic)
