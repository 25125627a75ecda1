"""Mixup and CutMix: a picture takes in some of its neighbour in the batch, and as much of its label."""

from typing import NamedTuple

import jax
import jax.numpy as jnp


class Mixed(NamedTuple):
    """The targets of mixed pictures. Each field is (N,)."""

    own: jax.Array
    other: jax.Array
    other_share: jax.Array


def mix(
    key: jax.Array,
    images: jax.Array,
    labels: jax.Array,
    mixup: jax.Array | float,
    cutmix: jax.Array | float,
) -> tuple[jax.Array, Mixed]:
    """Blend the share `mixup` of the pictures, and paste a box into the share `cutmix`."""
    count, height, width, _ = images.shape
    choice, amount, down, across = jax.random.uniform(key, (4, count, 1, 1))

    def spans(centre: jax.Array, size: int) -> jax.Array:
        places = (jnp.arange(size)[None, None] + 0.5) / size
        return jnp.abs(places - centre) < jnp.sqrt(amount) / 2

    box = spans(down, height).swapaxes(1, 2) & spans(across, width)
    weights = jnp.where(choice < cutmix, box, jnp.where(choice < cutmix + mixup, amount / 2, 0))
    images = images.astype(jnp.float32)
    images += weights[..., None] * (jnp.roll(images, 1, axis=0) - images)
    return images, Mixed(labels, jnp.roll(labels, 1), weights.mean(axis=(1, 2)))
