"""Which examples to label next. Scores take sampled logits (T, N, K); higher is more wanted."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from babn_jax.uncertainty.decomposition import Uncertainty, decompose

__all__ = ["bald", "entropy", "margin", "power_scores"]

Logits = Real[ArrayLike, "T N K"]


def entropy(logits: Logits) -> Float[Array, " N"]:
    """The entropy of the mean prediction."""
    return decompose(logits).total


def margin(logits: Logits) -> Float[Array, " N"]:
    """One minus the lead of the likeliest class over the second."""
    return _closeness(decompose(logits))


def bald(logits: Logits) -> Float[Array, " N"]:
    """The mutual information between the label and the dropout masks."""
    return decompose(logits).epistemic


def power_scores(key: jax.Array, scores: Real[ArrayLike, " N"], power: float = 1.0) -> np.ndarray:
    """Perturb scores so that the top k are a draw without replacement, weighted by score**power.

    A batch then holds fewer look-alikes than the plain top k (Kirsch et al., arXiv 2106.12059).
    """
    noise = np.random.default_rng(np.asarray(jax.random.key_data(key))).gumbel(
        size=np.shape(scores)
    )
    return power * np.log(np.maximum(np.asarray(scores, np.float64), 1e-30)) + noise


def _closeness(parts: Uncertainty) -> Array:
    first, second = jax.lax.top_k(parts.probs, 2)[0].T
    return 1 - (first - second)


STRATEGIES: dict[str, Callable[[jax.Array, Uncertainty], ArrayLike]] = {
    "margin": lambda key, parts: _closeness(parts),
    "entropy": lambda key, parts: parts.total,
    "bald": lambda key, parts: parts.epistemic,
    "power_bald": lambda key, parts: power_scores(key, parts.epistemic),
    "random": lambda key, parts: power_scores(key, np.ones(len(parts.total))),
}
"""The same scores by name, on samples that are already summarised."""
