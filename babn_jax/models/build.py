"""From a config to a model."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn

from babn_jax.config import Model
from babn_jax.errors import BabnError
from babn_jax.models.abn import ABN, Stages, identity_logits_init, positive_map_init
from babn_jax.models.backbones.mlp import MLP
from babn_jax.models.backbones.resnet import cifar_resnet, imagenet_resnet, resnext
from babn_jax.models.backbones.shallow import shallow
from babn_jax.models.backbones.wide_resnet import densenet, wide_resnet
from babn_jax.models.layers import Dropout, he_normal

BACKBONES: dict[str, Callable[..., Stages]] = {
    "resnet": lambda model, *dropouts: cifar_resnet(model.depth, *dropouts),
    "imagenet_resnet": lambda model, *dropouts: imagenet_resnet(model.depth, *dropouts),
    "wide_resnet": lambda model, *dropouts: wide_resnet(model.depth, model.width, *dropouts),
    "densenet": lambda model, *dropouts: densenet(model.depth, model.width, *dropouts),
    "resnext": lambda model, *dropouts: resnext(model.depth, model.width, *dropouts),
    "shallow": lambda model, *dropouts: shallow(model.widths, model.pooled_attention, *dropouts),
}


def build_classifier(model: Model, num_classes: int) -> ABN:
    dropout = Dropout(model.dropout_rate, model.dropout_unit)
    in_trunk = (
        dropout if model.dropout_sites == "everywhere" else dataclasses.replace(dropout, rate=0)
    )
    try:
        trunk, attention, perception = BACKBONES[model.backbone](model, in_trunk, dropout)
    except ValueError as error:
        raise BabnError(f"Bad config: {error}.") from None
    # The published recipes keep their authors' initialisation.
    own_recipe = model.backbone in ("shallow", "imagenet_resnet") or model.start_from is not None
    return ABN(
        trunk,
        attention if model.attention else None,
        perception,
        num_classes,
        input_norm=model.backbone != "resnext",
        map_init=positive_map_init if own_recipe else he_normal,
        logits_init=identity_logits_init if own_recipe and num_classes < 100 else he_normal,
        frozen_trunk=model.frozen_trunk,
    )


def build_regressor(model: Model) -> MLP:
    activation = {"relu": nn.relu, "silu": nn.silu}[model.activation]
    return MLP(model.widths, model.members, model.dropout_rate, activation, model.input_gain)
