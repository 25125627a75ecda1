"""A wide, shallow backbone that learns most of what it can in ten epochs."""

import functools
from collections.abc import Callable
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from babn_jax.config import Model
from babn_jax.models.abn import Stages
from babn_jax.models.contract import Arrays, Backbone
from babn_jax.models.initializers import torch_linear
from babn_jax.models.layers import Chain, Conv, Dropout, Mode
from babn_jax.xla.arithmetic import FLOAT32

_STEM_SHAPE = (2, 2, 3, 24)
_WHITENING = "constants/trunk/blocks_0/whitening"


class WhiteningStem(nn.Module):
    """A frozen 2x2 convolution that decorrelates patches. `whitening_kernel` fits it."""

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        kernel = self.variable("constants", "whitening", jnp.zeros, _STEM_SHAPE)
        # Whitening amplifies small differences between pixels, which bfloat16 would lose.
        return nn.silu(FLOAT32.convolve(x, kernel.value))


def whitening_kernel(images: np.ndarray, floor: float) -> np.ndarray:
    """Return the principal axes of 2x2 patches, each with both signs.

    Those whose variance is well above `floor` are scaled to a variance of 1.
    """
    patches = np.lib.stride_tricks.sliding_window_view(images, _STEM_SHAPE[:3], axis=(1, 2, 3))
    patches = patches.reshape(-1, 12).astype(np.float64)
    variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
    axes = axes / np.sqrt(variances + floor)
    return np.hstack([axes, -axes]).reshape(_STEM_SHAPE).astype(np.float32)


class Group(nn.Module):
    """A convolution, an optional 2x2 max pool, and residual pairs of convolutions.

    With "pair_only" the output keeps its size, and the pair, which is most of the cost, sees twice
    as far for a quarter of the work.
    """

    features: int
    dropout: Dropout
    pool: Literal["none", "pair_only", "halve"] = "halve"
    pairs: int = 1

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        def conv(x: jax.Array, name: str, pool: bool = False) -> jax.Array:
            layer = Conv(self.features, 3, max_pool=pool, kernel_init=partial_identity, name=name)
            return nn.silu(layer(x, mode))

        x = conv(x, "conv1", pool=self.pool == "halve")
        for first in range(2, 2 * self.pairs + 1, 2):
            y = mode.arithmetic.max_pool_2x2(x) if self.pool == "pair_only" else x
            y = conv(self.dropout(conv(y, f"conv{first}"), mode), f"conv{first + 1}")
            x += enlarge(y, x.shape) if self.pool == "pair_only" else y
        return x


def stages(model: Model, trunk_dropout: Dropout, branch_dropout: Dropout) -> Stages:
    """Build the stages from the widths of the trunk's groups, then attention, then perception."""
    if len(model.widths) < 3:
        raise ValueError("widths needs at least three numbers: trunk, attention, perception")
    *trunk, attention, perception = model.widths
    group = functools.partial(Group, pairs=model.pairs)
    return Stages(
        Chain([WhiteningStem(), *(group(width, trunk_dropout) for width in trunk)]),
        group(attention, branch_dropout, "pair_only" if model.pooled_attention else "none"),
        group(perception, branch_dropout),
    )


def _fit_whitening(variables: Arrays, sample: Callable[[], np.ndarray], model: Model) -> Arrays:
    if model.start_from:  # the other weights were trained behind that run's stem
        return variables
    return variables | {_WHITENING: whitening_kernel(sample(), model.whitening_floor)}


def enlarge(x: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Undo the change of size that a 2x2 pool made to an array of this shape."""
    odd = [(0, 0), (0, shape[1] % 2), (0, shape[2] % 2), (0, 0)]
    return jnp.pad(x.repeat(2, axis=1).repeat(2, axis=2), odd, "edge")


def partial_identity(
    key: jax.Array, shape: tuple[int, ...], dtype: type = jnp.float32
) -> jax.Array:
    """Pass the input channels through, and start any further outputs at random."""
    kernel = torch_linear(key, shape, dtype)
    identity = jnp.zeros(shape, dtype).at[1, 1].set(jnp.eye(shape[2], shape[3]))
    return jnp.where(jnp.arange(shape[3])[None, None, None] < shape[2], identity, kernel)


BACKBONE = Backbone(
    "shallow",
    stages,
    settings=("widths", "pooled_attention", "pairs", "whitening_floor"),
    adjust_weights=_fit_whitening,
    pooling="max",
)
