"""The attention wiring, which every backbone shares."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, cast

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from babn_jax.models.layers import Conv, Mode, Norm, he_normal
from babn_jax.models.roles import AssignRoles, Role, Roles, usual_roles
from babn_jax.xla.arithmetic import FLOAT32, Arithmetic

Variables = Mapping[str, Any]
"""What a Linen module's `init` returns: "params" and the other collections, as nested dicts."""

_HEADS = ("head/", "classifier/")
_MAP_ROLES = {"head/map/kernel": Role.MAP_KERNEL, "head/map/norm/scale": Role.MAP_SCALE}


class Outputs(NamedTuple):
    """A forward pass. A model without an attention branch has only perception logits."""

    attention_logits: jax.Array | None
    """(N, K)"""
    perception_logits: jax.Array
    """(N, K)"""
    attention_map: jax.Array | None
    """(N, h, w), between 0 and 1."""


class Stages(NamedTuple):
    """A backbone's modules. Each is called as `module(x, mode)`, and maps NHWC to NHWC."""

    trunk: nn.Module
    """From the normalised pictures to the features that both branches read."""
    attention: nn.Module
    """It keeps the height and the width of those features."""
    perception: nn.Module
    """The classifier reads the mean of its output over the pixels."""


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
        self, images: jax.Array, train: bool = False, arithmetic: Arithmetic = FLOAT32
    ) -> Outputs:
        """Classify normalised NHWC images."""
        mode = Mode(train, arithmetic)
        nhwc = (len(images), None, None, None)
        features = self.trunk(images, Mode(train and not self.frozen_trunk, arithmetic))
        chex.assert_shape(features, nhwc, custom_message="The trunk must return (N, h, w, C)")
        if not self.is_initializing():
            self.sow("intermediates", "trunk_mean", features.mean(axis=(1, 2)))
        attention_logits = attention_map = None
        if self.attention is not None:
            head = AttentionHead(
                self.num_classes, self.input_norm, self.map_init, self.logits_init, name="head"
            )
            attended = self.attention(features, mode)
            chex.assert_shape(
                attended,
                (*features.shape[:3], None),
                custom_message="The attention stage must keep the trunk's height and width",
            )
            attention_logits, weights = head(attended, mode)
            features = features * (1 + weights)
            attention_map = weights[..., 0]
        perceived = self.perception(features, mode)
        chex.assert_shape(perceived, nhwc, custom_message="Perception must return (N, h, w, C)")
        classifier = nn.Dense(
            self.num_classes, precision="highest", kernel_init=_torch_linear, name="classifier"
        )
        return Outputs(attention_logits, classifier(perceived.mean(axis=(1, 2))), attention_map)


def outputs_and_features(
    model: ABN, variables: Variables, images: jax.Array, arithmetic: Arithmetic
) -> tuple[Outputs, jax.Array]:
    """Run in evaluation mode, and return also the trunk's mean over the pixels, (N, C)."""
    outputs, seen = model.apply(variables, images, arithmetic=arithmetic, mutable="intermediates")
    (features,) = seen["intermediates"]["trunk_mean"]
    return cast(Outputs, outputs), features


def parameter_roles(
    model: ABN, names: Collection[str], of_stages: AssignRoles = usual_roles
) -> Roles:
    """Join the heads' roles to those that the backbone gives its stages."""
    in_stages = [name for name in names if not name.startswith(_HEADS)]
    roles = usual_roles(names) | of_stages(in_stages)
    for name in names:
        if name.startswith(_HEADS):
            usual = Role.HEAD_VECTOR if roles[name] is Role.VECTOR else Role.HEAD_KERNEL
            roles[name] = _MAP_ROLES.get(name, usual)
        elif model.frozen_trunk and name.startswith("trunk/"):
            roles[name] = Role.FROZEN
    return roles


def in_heads(path: str) -> bool:
    """Whether a variable, such as `params/classifier/bias`, depends on the classes."""
    _, _, within_collection = path.partition("/")
    return within_collection.startswith(_HEADS)


_torch_linear = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


def positive_map_init(
    key: jax.Array, shape: tuple[int, ...], dtype: type = jnp.float32
) -> jax.Array:
    """Start the map as the sum of the class evidence, so that high means "something is here".

    From a random start, training is as likely to make the map low on the object as high.
    """
    return jnp.abs(he_normal(key, shape, dtype))


def identity_logits_init(
    key: jax.Array, shape: tuple[int, ...], dtype: type = jnp.float32
) -> jax.Array:
    """Start with channel k as the evidence for class k.

    With few classes, a random start can leave one that the attention branch never predicts.
    """
    return 4 * jnp.eye(shape[-1], dtype=dtype).reshape(shape)
