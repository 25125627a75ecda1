"""Dropout whose training masks cost almost nothing to draw."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


class QuickDropout(nn.Dropout):
    """`nn.Dropout`, with each unit's draw hashed from the key and the unit's position.

    JAX's own generator would cost more than a small layer itself, where XLA merges this hash into
    the operations around it.
    """

    def __call__(self, inputs: jax.Array) -> jax.Array:  # type: ignore[override]
        if self.deterministic or self.rate == 0:
            return super().__call__(inputs)  # where `monte_carlo` steps in
        shape = [1 if axis in self.broadcast_dims else n for axis, n in enumerate(inputs.shape)]
        first, second = jax.random.key_data(self.make_rng(self.rng_collection))[-2:]
        positions = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
        draws = _scramble(_scramble(positions + first) ^ second)
        return jnp.where(draws >= np.uint32(self.rate * 2**32), inputs * (1 / (1 - self.rate)), 0)


def _scramble(x: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser: each input bit flips each output bit about half of the time."""
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16
