"""The evidence map: where a picture speaks for the answer, or for any defect."""

import jax
import jax.numpy as jnp


def for_classes(evidence: jax.Array, readout: jax.Array, probs: jax.Array) -> jax.Array:
    """Each sample's maps (T, N, h, w, K), from `evidence` (T, N, h, w, C) and `probs` (T, N, K).

    `readout` is (C, K), or (N, C, K) where each picture has its own classes.
    """
    mixes = jnp.broadcast_to(readout, (evidence.shape[1], *readout.shape[-2:]))
    return shade(jnp.einsum("tnhwc,nck->tnhwk", evidence, mixes, precision="highest"), probs)


def for_any_defect(
    evidence: jax.Array, readout: jax.Array, probs: jax.Array, good: int
) -> jax.Array:
    """Each sample's map (T, N, h, w, 1) of all that speaks against the class `good`."""
    against_good = jnp.delete(readout - readout[:, good, None], good, axis=1)
    margins = jnp.dot(evidence, against_good, precision="highest")
    return shade(jax.nn.logsumexp(margins, -1, keepdims=True), 1 - probs[..., good, None])


def shade(logits: jax.Array, strength: jax.Array) -> jax.Array:
    """Bring maps of logits (..., h, w, K) to 0 to 1, with their peaks at `strength` (..., K).

    A map is then only as bright as the network is sure, so a good part stays dark.

    >>> shade(jnp.array([[[-50.0], [20.0], [40.0]]]), jnp.array([0.5])).ravel().round(2).tolist()
    [0.0, 0.25, 0.5]
    """
    positive = jax.nn.softplus(logits)
    peak = jnp.maximum(positive.max(axis=(-3, -2), keepdims=True), 1e-30)
    return positive * (strength.clip(0, 1)[..., None, None, :] / peak)
