"""The attention wiring, which every backbone shares."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, cast

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from babn_jax.models.initializers import he_normal, torch_linear
from babn_jax.models.layers import Conv, Mode, Norm
from babn_jax.models.roles import AssignRoles, Role, Roles, usual_roles
from babn_jax.models.tiles import cut_into_tiles, join_tiles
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
    """Turns the attention stage's features into logits, a map, and the evidence behind both."""

    num_classes: int
    input_norm: bool
    map_init: nn.initializers.Initializer
    logits_init: nn.initializers.Initializer

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> tuple[jax.Array, jax.Array, jax.Array]:
        if self.input_norm:
            x = Norm(x.shape[-1], name="norm")(x, mode)
        evidence = nn.relu(Conv(self.num_classes, 1, name="evidence")(x, mode))
        scores = Conv(1, 3, kernel_init=self.map_init, name="map")(evidence, mode)
        attention_map, evidence = (
            nn.sigmoid(scores.astype(jnp.float32)),
            evidence.astype(jnp.float32),
        )
        # The mean commutes with a 1x1 convolution, and is cheaper first.
        pooled = evidence.mean(axis=(1, 2), keepdims=True)
        mix = Conv(self.num_classes, 1, norm=False, kernel_init=self.logits_init, name="logits")
        logits = mix(pooled, Mode(mode.train))
        return logits[:, 0, 0], attention_map, evidence


class ABN(nn.Module):
    """An Attention Branch Network, or the plain backbone where `attention` is None.

    Attributes:
        input_norm: Whether the attention head starts with batch norm. ResNeXt's does not.
        map_init: How the kernel that draws the map starts.
        logits_init: How the kernel that gives the attention logits starts.
        frozen_trunk: Whether the trunk stays in evaluation mode. The loss then stops its gradient.
        pooling: How the classifier reads the perception stage's output over the pixels.
        tiles: The trunk runs on this many squares of the picture, across and down.
        good: The number of the class of good parts, if there is one.
        takes_features: Whether it is called on `fixed_features`, and not on pictures.
    """

    trunk: nn.Module
    attention: nn.Module | None
    perception: nn.Module
    num_classes: int
    input_norm: bool = True
    map_init: nn.initializers.Initializer = he_normal
    logits_init: nn.initializers.Initializer = he_normal
    frozen_trunk: bool = False
    pooling: Literal["mean", "max"] = "mean"
    tiles: tuple[int, int] = (1, 1)
    good: int | None = None
    takes_features: bool = False
    light_branches: ClassVar[bool] = False  # whether all the samples cost less than the trunk

    def __call__(
        self, images: jax.Array, train: bool = False, arithmetic: Arithmetic = FLOAT32
    ) -> Outputs:
        """Classify normalised NHWC images."""
        mode = Mode(train, arithmetic)
        return self.branches(self.trunk_features(images, mode), mode)

    def fixed_features(self, images: jax.Array, arithmetic: Arithmetic = FLOAT32) -> jax.Array:
        """All that training cannot change, as (N, tiles, ...).

        A frozen trunk may have a part that still learns. It then has the methods `fixed` and
        `tuned`, and lists that part's modules in `tuned_layers`.
        """
        x = cut_into_tiles(images, self.tiles)
        if self.frozen_trunk:
            x = getattr(self.trunk, "fixed", self.trunk)(x, Mode(False, arithmetic))
        return x.reshape(len(images), -1, *x.shape[1:])

    def trunk_features(self, x: jax.Array, mode: Mode) -> jax.Array:
        x = x if self.takes_features else self.fixed_features(x, mode.arithmetic)
        x = jax.lax.collapse(x.astype(jnp.float32), 0, 2)
        if not self.frozen_trunk:
            x = self.trunk(x, mode)
        elif hasattr(self.trunk, "tuned"):
            x = self.trunk.tuned(x, mode)
        return jax.tree.map(lambda part: join_tiles(part, self.tiles), x)

    @nn.compact
    def branches(self, features: jax.Array, mode: Mode) -> Outputs:
        nhwc = (len(features), None, None, None)
        chex.assert_shape(features, nhwc, custom_message="The trunk must return (N, h, w, C)")
        self.record("trunk_mean", features.mean(axis=(1, 2), dtype=jnp.float32))
        attention_logits = attention_map = evidence = None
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
            attention_logits, weights, evidence = head(attended, mode)
            features = (features * (1 + weights)).astype(features.dtype)
            attention_map = weights[..., 0]
        perceived = self.perception(features, mode).astype(jnp.float32)
        chex.assert_shape(perceived, nhwc, custom_message="Perception must return (N, h, w, C)")
        self.record("evidence", perceived if evidence is None else evidence)
        classifier = nn.Dense(
            self.num_classes, precision="highest", kernel_init=torch_linear, name="classifier"
        )
        pooled = getattr(perceived, self.pooling)(axis=(1, 2))
        self.record("last_features", pooled)
        return Outputs(attention_logits, classifier(pooled), attention_map)

    def record(self, name: str, value: jax.Array) -> None:
        if not self.is_initializing():
            self.sow("intermediates", name, value)

    @nn.nowrap
    def readout(self, variables: Variables) -> jax.Array | np.ndarray:
        """The matrix (C, K) that turns a place's evidence into its share of each class's logit."""
        if self.attention is None:
            return variables["params"]["classifier"]["kernel"]
        return variables["params"]["head"]["logits"]["kernel"][0, 0]

    @nn.nowrap
    def is_fixed(self, name: str) -> bool:
        """Whether a variable, such as `trunk/blocks_0/conv/kernel`, serves `fixed_features`."""
        tuned = tuple(f"trunk/{layer}/" for layer in getattr(self.trunk, "tuned_layers", ()))
        return self.frozen_trunk and name.startswith("trunk/") and not name.startswith(tuned)


class Inner(NamedTuple):
    """What a forward pass computes on its way."""

    features: jax.Array  # (N, C), a summary of the trunk's output
    last_features: jax.Array  # (N, C), in which the classes lie apart
    evidence: jax.Array  # (N, h, w, C), which `ABN.readout` turns into a map for each class
    novelty: jax.Array | None  # (N,), of the most novel patch, for a model that judges patches


def outputs_and_inner(
    model: ABN, variables: Variables, inputs: jax.Array, arithmetic: Arithmetic
) -> tuple[Outputs, Inner]:
    """Run in evaluation mode."""
    outputs, seen = model.apply(variables, inputs, arithmetic=arithmetic, mutable="intermediates")
    names = "trunk_mean", "last_features", "evidence", "novelty"
    return cast(Outputs, outputs), Inner._make(
        seen["intermediates"].get(name, [None])[0] for name in names
    )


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
            roles[name] = Role.FROZEN if model.is_fixed(name) else Role.PRETRAINED
    return roles


def in_heads(path: str) -> bool:
    """Whether a variable, such as `params/classifier/bias`, depends on the classes."""
    _, _, within_collection = path.partition("/")
    return within_collection.startswith(_HEADS)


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
