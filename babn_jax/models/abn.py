"""The attention wiring, which every backbone shares."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from babn_jax.models.layers import Conv, Mode, Norm, he_normal
from babn_jax.xla.arithmetic import Arithmetic


class Outputs(NamedTuple):
    """A forward pass. A model without an attention branch has only perception logits."""

    attention_logits: jax.Array | None  # (N, K)
    perception_logits: jax.Array  # (N, K)
    attention_map: jax.Array | None  # (N, h, w), in (0, 1)


class Stages(NamedTuple):
    """What a backbone supplies: modules called as `module(x, mode)` on NHWC arrays."""

    trunk: nn.Module
    attention: nn.Module  # keeps the height and width of the trunk's output
    perception: nn.Module


class AttentionHead(nn.Module):
    """Turns the attention stage's features into logits and a map."""

    num_classes: int
    input_norm: bool
    map_init: nn.initializers.Initializer
    logits_init: nn.initializers.Initializer

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> tuple[jax.Array, jax.Array]:
        if self.input_norm:
            x = Norm(x.shape[-1], name="norm")(x, mode)
        evidence = nn.relu(Conv(self.num_classes, 1, name="evidence")(x, mode))
        attention_map = nn.sigmoid(
            Conv(1, 3, kernel_init=self.map_init, name="map")(evidence, mode)
        )
        # The mean commutes with a 1x1 convolution, and is cheaper first.
        pooled = evidence.mean(axis=(1, 2), keepdims=True)
        mix = Conv(self.num_classes, 1, norm=False, kernel_init=self.logits_init, name="logits")
        logits = mix(pooled, Mode(mode.train))
        return logits[:, 0, 0], attention_map


class ABN(nn.Module):
    """An Attention Branch Network, or the plain backbone where `attention` is None.

    Attributes:
        input_norm: Whether the attention head starts with batch norm. ResNeXt's does not.
        map_init: How the kernel that draws the map starts.
        logits_init: How the kernel that gives the attention logits starts.
        frozen_trunk: Whether the trunk stays in evaluation mode. The loss then stops its gradient.
    """

    trunk: nn.Module
    attention: nn.Module | None
    perception: nn.Module
    num_classes: int
    input_norm: bool = True
    map_init: nn.initializers.Initializer = he_normal
    logits_init: nn.initializers.Initializer = he_normal
    frozen_trunk: bool = False

    @nn.compact
    def __call__(
        self, images: jax.Array, train: bool = False, arithmetic: Arithmetic = "float32"
    ) -> Outputs:
        """Classify normalised NHWC images."""
        mode = Mode(train, arithmetic)
        features = self.trunk(images, Mode(train and not self.frozen_trunk, arithmetic))
        if not self.is_initializing():
            self.sow("intermediates", "trunk_mean", features.mean(axis=(1, 2)))
        attention_logits = attention_map = None
        if self.attention is not None:
            head = AttentionHead(
                self.num_classes, self.input_norm, self.map_init, self.logits_init, name="head"
            )
            attention_logits, weights = head(self.attention(features, mode), mode)
            features = features * (1 + weights)
            attention_map = weights[..., 0]
        pooled = jnp.mean(self.perception(features, mode), axis=(1, 2))
        classifier = nn.Dense(
            self.num_classes, precision="highest", kernel_init=_torch_linear, name="classifier"
        )
        return Outputs(attention_logits, classifier(pooled), attention_map)


_torch_linear = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


def positive_map_init(
    key: jax.Array, shape: tuple[int, ...], dtype: type = jnp.float32
) -> jax.Array:
    """Start the map as the sum of the class evidence, so that high means "something is here".

    From a random start, training settles on the inverted map about as often.
    """
    return jnp.abs(he_normal(key, shape, dtype))


def identity_logits_init(
    key: jax.Array, shape: tuple[int, ...], dtype: type = jnp.float32
) -> jax.Array:
    """Start with channel k as the evidence for class k.

    A random mix of only a few channels can leave a class that the branch never names.
    """
    return 4 * jnp.eye(shape[-1], dtype=dtype).reshape(shape)
