"""The ABN authors' CIFAR ResNet, of depth 6n+2. Its blocks are bottlenecks from depth 44."""

from babn_jax.config import Model
from babn_jax.models.abn import Stages
from babn_jax.models.contract import Backbone
from babn_jax.models.layers import Dropout
from babn_jax.models.residual import Stem, resnet_stages, resnet_torch_name
from babn_jax.models.torch_names import StateDict, TorchFormat, count_blocks


def stages(model: Model, trunk_dropout: Dropout, branch_dropout: Dropout) -> Stages:
    if model.depth < 8 or model.depth % 6 != 2:
        raise ValueError(f"a CIFAR ResNet's depth is 6n+2 (8, 14, 20, ..., 110), not {model.depth}")
    counts = ((model.depth - 2) // 6,) * 3
    return resnet_stages(Stem(16), counts, model.depth >= 44, trunk_dropout, branch_dropout)


def _recognise(state: StateDict) -> dict[str, object] | None:
    count = count_blocks(state, "layer1.")
    return {"model.depth": 6 * count + 2} if count and not count_blocks(state, "layer4.") else None


BACKBONE = Backbone(
    "resnet",
    stages,
    settings=("depth",),
    torch_format=TorchFormat(_recognise, lambda place, _: resnet_torch_name(place, last_stage=3)),
    random_head=True,
)
