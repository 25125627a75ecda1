"""ResNeXt for CIFAR, of depth 9n+2. `width` is its number of groups, of 64 channels at first."""

from babn_jax.config import Model
from babn_jax.models.abn import Stages
from babn_jax.models.contract import Backbone
from babn_jax.models.layers import Chain, Dropout
from babn_jax.models.residual import Block, Stem
from babn_jax.models.torch_names import Place, StateDict, TorchFormat, count_blocks, kernel_shape

_TORCH_LAYERS = {
    "conv1": "conv_reduce",
    "conv1/norm": "bn_reduce",
    "conv2": "conv_conv",
    "conv2/norm": "bn",
    "conv3": "conv_expand",
    "conv3/norm": "bn_expand",
    "shortcut": "shortcut.shortcut_conv",
    "shortcut/norm": "shortcut.shortcut_bn",
}


def stages(model: Model, trunk_dropout: Dropout, branch_dropout: Dropout) -> Stages:
    depth, groups = model.depth, model.width
    if depth < 11 or depth % 9 != 2:
        raise ValueError(f"a ResNeXt's depth is 9n+2 (11, 20, 29, ...), not {depth}")

    def stage(features: int, stride: int, dropout: Dropout) -> Chain:
        strides = [stride] + [1] * ((depth - 2) // 9 - 1)
        inner = groups * features // 4
        return Chain([Block(features, stride, dropout, inner, groups) for stride in strides])

    trunk = Chain([Stem(64), stage(256, 1, trunk_dropout), stage(512, 2, trunk_dropout)])
    return Stages(trunk, stage(1024, 1, branch_dropout), stage(1024, 2, branch_dropout))


def _recognise(state: StateDict) -> dict[str, object] | None:
    if not (count := count_blocks(state, "stage_1.stage_1_bottleneck_")):
        return None
    outputs, per_group, *_ = kernel_shape(state, "stage_1.stage_1_bottleneck_0.conv_conv.weight")
    return {"model.depth": 9 * count + 2, "model.width": outputs // per_group}


def _torch_name(place: Place, model: Model) -> str:
    if place.stage == 0:
        return "bn_1" if place.layer.endswith("norm") else "conv_1_3x3"
    stage = "att" if place.in_attention else place.stage or 3
    return f"stage_{stage}.stage_{stage}_bottleneck_{place.block}.{_TORCH_LAYERS[place.layer]}"


BACKBONE = Backbone(
    "resnext",
    stages,
    settings=("depth", "width"),
    torch_format=TorchFormat(_recognise, _torch_name, classifier="classifier", unused=("bn_att.",)),
    head_norm=False,
    random_head=True,
)
