"""Post-activation ResNets: the CIFAR family of depth 6n+2, and the ImageNet family."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from babn_jax.models.abn import Stages
from babn_jax.models.layers import Chain, Conv, Dropout, Mode

IMAGENET_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class Block(nn.Module):
    """Two 3x3 convolutions, or a bottleneck where an inner `width` is given."""

    features: int
    stride: int
    dropout: Dropout
    width: int | None = None
    groups: int = 1

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        if self.width is None:
            y = nn.relu(Conv(self.features, 3, self.stride, name="conv1")(x, mode))
            y = Conv(self.features, 3, name="conv2")(self.dropout(y, mode), mode)
        else:
            y = self.dropout(nn.relu(Conv(self.width, 1, name="conv1")(x, mode)), mode)
            y = nn.relu(Conv(self.width, 3, self.stride, self.groups, name="conv2")(y, mode))
            y = Conv(self.features, 1, name="conv3")(y, mode)
        if self.stride != 1 or x.shape[-1] != self.features:
            x = Conv(self.features, 1, self.stride, name="shortcut")(x, mode)
        return nn.relu(x + y)


class Stem(nn.Module):
    """A 3x3 convolution, or for large images a strided 7x7 one and a max pool."""

    features: int
    large: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        side, stride = (7, 2) if self.large else (3, 1)
        x = nn.relu(Conv(self.features, side, stride, name="conv")(x, mode))
        return _max_pool(x) if self.large else x


def _max_pool(x: jax.Array) -> jax.Array:
    """PyTorch's 3x3 pool at stride 2, for x >= 0. On a CPU, slices beat `nn.max_pool`."""
    _, height, width, _ = x.shape
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    taps = [x[:, i : i + height : 2, j : j + width : 2] for i in range(3) for j in range(3)]
    return functools.reduce(jnp.maximum, taps)


def cifar_resnet(depth: int, trunk_dropout: Dropout, branch_dropout: Dropout) -> Stages:
    """The ABN authors' CIFAR ResNet, whose blocks are bottlenecks from depth 44."""
    if depth < 8 or depth % 6 != 2:
        raise ValueError(f"a CIFAR ResNet's depth is 6n+2 (8, 14, 20, ..., 110), not {depth}")
    counts = ((depth - 2) // 6,) * 3
    return _resnet(Stem(16), counts, depth >= 44, trunk_dropout, branch_dropout)


def imagenet_resnet(depth: int, trunk_dropout: Dropout, branch_dropout: Dropout) -> Stages:
    """The ResNets of torchvision, with `layer4` as the last stage."""
    if depth not in IMAGENET_BLOCKS:
        raise ValueError(f"an ImageNet ResNet's depth is 18, 34, 50, 101 or 152, not {depth}")
    stem = Stem(64, large=True)
    return _resnet(stem, IMAGENET_BLOCKS[depth], depth >= 50, trunk_dropout, branch_dropout)


def _resnet(
    stem: Stem,
    counts: tuple[int, ...],
    bottleneck: bool,
    trunk_dropout: Dropout,
    branch_dropout: Dropout,
) -> Stages:
    def stage(index: int, stride: int, dropout: Dropout) -> Chain:
        width = stem.features * 2**index
        features, inner = (4 * width, width) if bottleneck else (width, None)
        strides = [stride] + [1] * (counts[index] - 1)
        return Chain([Block(features, stride, dropout, inner) for stride in strides])

    last = len(counts) - 1
    trunk = [stage(index, 2 if index else 1, trunk_dropout) for index in range(last)]
    return Stages(
        Chain([stem, *trunk]), stage(last, 1, branch_dropout), stage(last, 2, branch_dropout)
    )


def resnext(
    depth: int, cardinality: int, trunk_dropout: Dropout, branch_dropout: Dropout
) -> Stages:
    """The CIFAR ResNeXt, with groups of 64 channels in its first stage."""
    if depth < 11 or depth % 9 != 2:
        raise ValueError(f"a ResNeXt's depth is 9n+2 (11, 20, 29, ...), not {depth}")

    def stage(features: int, stride: int, dropout: Dropout) -> Chain:
        strides = [stride] + [1] * ((depth - 2) // 9 - 1)
        inner = cardinality * features // 4
        return Chain([Block(features, stride, dropout, inner, cardinality) for stride in strides])

    trunk = Chain([Stem(64), stage(256, 1, trunk_dropout), stage(512, 2, trunk_dropout)])
    return Stages(trunk, stage(1024, 1, branch_dropout), stage(1024, 2, branch_dropout))
