"""Wide ResNet for CIFAR, of depth 6n+4. `width` is its widening factor."""

import flax.linen as nn
import jax

from babn_jax.config import Model
from babn_jax.models.abn import Stages
from babn_jax.models.contract import Backbone
from babn_jax.models.layers import Chain, Conv, Dropout, Mode
from babn_jax.models.preactivation import TORCH_LAYERS, Activate, blocks_per_stage
from babn_jax.models.torch_names import Place, StateDict, TorchFormat, count_blocks, kernel_shape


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


def stages(model: Model, trunk_dropout: Dropout, branch_dropout: Dropout) -> Stages:
    count = blocks_per_stage(model.depth)

    def stage(width: int, stride: int, dropout: Dropout) -> list[nn.Module]:
        return [
            WideBlock(width * model.width, step, dropout) for step in [stride] + [1] * (count - 1)
        ]

    trunk = [Chain(stage(16, 1, trunk_dropout)), Chain(stage(32, 2, trunk_dropout))]
    return Stages(
        Chain([Conv(16, 3, norm=False), *trunk]),
        Chain(stage(64, 1, branch_dropout)),
        Chain([*stage(64, 2, branch_dropout), Activate()]),
    )


def _recognise(state: StateDict) -> dict[str, object] | None:
    if not (count := count_blocks(state, "block1.layer.")):
        return None
    outputs, *_ = kernel_shape(state, "block1.layer.0.conv1.weight")
    return {"model.depth": 6 * count + 4, "model.width": outputs // 16}


def _torch_name(place: Place, model: Model) -> str:
    if place.stage == 0:
        return "conv1"
    if place.layer == "norm":  # closes the perception stage
        return "bn1"
    return f"{place.prefix}block{place.stage or 3}.layer.{place.block}.{TORCH_LAYERS[place.layer]}"


BACKBONE = Backbone(
    "wide_resnet",
    stages,
    settings=("depth", "width"),
    torch_format=TorchFormat(_recognise, _torch_name),
    random_head=True,
)
