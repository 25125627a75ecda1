"""The backbones that normalise before they convolve: Wide ResNet and DenseNet-BC."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from babn_jax.models.abn import Stages
from babn_jax.models.layers import Chain, Conv, Dropout, Mode, Norm


class Activate(nn.Module):
    """Batch norm and ReLU."""

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return nn.relu(Norm(x.shape[-1], name="norm")(x, mode))


class WideBlock(nn.Module):
    features: int
    stride: int
    dropout: Dropout

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        active = Activate(name="input")(x, mode)
        y = nn.relu(Conv(self.features, 3, self.stride, name="conv1")(active, mode))
        y = Conv(self.features, 3, norm=False, name="conv2")(self.dropout(y, mode), mode)
        if x.shape[-1] != self.features:
            x = Conv(self.features, 1, self.stride, norm=False, name="shortcut")(active, mode)
        return x + y


class DenseLayer(nn.Module):
    growth: int
    dropout: Dropout

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        y = nn.relu(Conv(4 * self.growth, 1, name="conv1")(Activate(name="input")(x, mode), mode))
        y = Conv(self.growth, 3, norm=False, name="conv2")(self.dropout(y, mode), mode)
        return jnp.concatenate([x, y], axis=-1)


class Transition(nn.Module):
    """Halves the channels, the height and the width."""

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        # Averaging commutes with a 1x1 convolution, and is cheaper first.
        x = nn.avg_pool(Activate(name="input")(x, mode), (2, 2), (2, 2))
        return Conv(x.shape[-1] // 2, 1, norm=False, name="conv1")(x, mode)


def wide_resnet(depth: int, factor: int, trunk_dropout: Dropout, branch_dropout: Dropout) -> Stages:
    count = _blocks_per_stage(depth)

    def stage(width: int, stride: int, dropout: Dropout) -> list[nn.Module]:
        return [WideBlock(width * factor, step, dropout) for step in [stride] + [1] * (count - 1)]

    trunk = [Chain(stage(16, 1, trunk_dropout)), Chain(stage(32, 2, trunk_dropout))]
    return Stages(
        Chain([Conv(16, 3, norm=False), *trunk]),
        Chain(stage(64, 1, branch_dropout)),
        Chain([*stage(64, 2, branch_dropout), Activate()]),
    )


def densenet(depth: int, growth: int, trunk_dropout: Dropout, branch_dropout: Dropout) -> Stages:
    def block(dropout: Dropout) -> list[nn.Module]:
        return [DenseLayer(growth, dropout) for _ in range(_blocks_per_stage(depth))]

    trunk = [Chain([*block(trunk_dropout), Transition()]) for _ in range(2)]
    return Stages(
        Chain([Conv(2 * growth, 3, norm=False), *trunk]),
        Chain(block(branch_dropout)),
        Chain([*block(branch_dropout), Activate()]),
    )


def _blocks_per_stage(depth: int) -> int:
    if depth < 10 or depth % 6 != 4:
        raise ValueError(f"this backbone's depth is 6n+4 (10, 16, 22, 28, ..., 100), not {depth}")
    return (depth - 4) // 6
