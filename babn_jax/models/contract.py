"""What a backbone supplies. Each built-in one is a file in `backbones/` that fills this in."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from babn_jax.config import BACKBONE_SETTINGS, Model
from babn_jax.errors import BabnError, some
from babn_jax.models.abn import ABN, Stages
from babn_jax.models.layers import Dropout
from babn_jax.models.roles import AssignRoles, usual_roles
from babn_jax.models.torch_names import TorchFormat

Arrays = dict[str, np.ndarray]
"""By path, such as `params/trunk/blocks_0/conv/kernel`, or by a checkpoint's own names."""


Shapes = Mapping[str, tuple[int, ...]]


class Description(NamedTuple):
    """What can be told of pretrained weights without reading them."""

    kind: str | None  # the name that their config.json gives the architecture
    shapes: Shapes
    settings: Mapping[str, Any]  # of their config.json and their preprocessor_config.json


class Gaussians(NamedTuple):
    """What a network for tables returns, for a target that is scaled to a deviation of 1."""

    means: jax.Array
    """(N, members)"""
    variances: jax.Array
    """(N, members)"""


@dataclasses.dataclass(frozen=True)
class Architecture:
    """What the backbones for pictures and for tables have in common."""

    name: str
    """What a run folder stores in place of the code."""
    _: dataclasses.KW_ONLY
    settings: tuple[str, ...] = ()
    """Which of `depth`, `width`, `widths` and the like it reads. Setting another is refused."""
    roles: AssignRoles = usual_roles
    """From the paths of its parameters to their `Role`s."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise BabnError("A backbone's first argument is its name.")
        object.__setattr__(self, "settings", tuple(self.settings))  # a list cannot be hashed
        if unknown := [name for name in self.settings if name not in Model.model_fields]:
            raise BabnError(
                f"A backbone's settings are among {some(BACKBONE_SETTINGS, 10)}, not {some(unknown)}."
            )


@dataclasses.dataclass(frozen=True)
class Backbone(Architecture):
    """A network for pictures, to put in `Model(backbone=...)`. The package adds both heads.

    Only `name` and `stages` are required.
    """

    stages: Callable[[Model, Dropout, Dropout], Stages]
    """`stages(config, trunk_dropout, branch_dropout)`. A `ValueError` from it refuses the config."""
    _: dataclasses.KW_ONLY
    load_weights: Callable[[Arrays, Shapes, Model], Mapping[str, np.ndarray]] | None = None
    """`load_weights(stored, paths, config)` returns the stages' variables, by path, from the arrays
    of the safetensors file that `model.start_from` names. `paths` maps each path to its shape.
    A stage that it gives nothing for starts at random."""
    recognise: Callable[[Description], Mapping[str, object] | None] | None = None
    """For a built-in backbone: the config's values for pretrained weights, if they are its kind."""
    adjust_weights: Callable[[Arrays, Callable[[], np.ndarray], Model], Arrays] | None = None
    """`adjust_weights(variables, sample, config)` changes the variables just before training.
    `sample()` returns some normalised training pictures."""
    torch_format: TorchFormat | None = None
    """How `babn import-torch` recognises and reads the ABN authors' checkpoints of it."""
    wiring: type[ABN] = ABN
    """The module that joins the stages."""
    pooling: Literal["mean", "max"] = "mean"
    """How the classifier reads the perception stage's output over the pixels."""
    head_norm: bool = True
    """Whether the attention head starts with batch norm."""
    random_head: bool = False
    """Start the attention head at random, as the ABN authors do, and not with an upright map."""
    fine_tuning_preset: str = "finetune"
    """The preset that `--start-from` uses for a run of this backbone."""


@dataclasses.dataclass(frozen=True)
class TableBackbone(Architecture):
    """A network for the rows of a table, to put in `Model(backbone=...)`."""

    network: Callable[[Model], nn.Module]
    """`network(config)` returns a module. `module(rows, train=False)` returns `Gaussians`."""
