"""The train step that a config describes, for any loss on an ABN."""

from typing import cast

import jax
import numpy as np
import optax

from babn_jax.config import Config
from babn_jax.errors import BabnError
from babn_jax.models.abn import ABN, Outputs, Variables
from babn_jax.models.layers import Mode
from babn_jax.tasks.pictures.parts import merge, split_fixed
from babn_jax.training.augmentation import augmentation, is_early
from babn_jax.training.steps import (
    Batch,
    Loss,
    Metrics,
    Step,
    TrainState,
    train_step,
    training_keys,
    with_augmentation,
)
from babn_jax.uncertainty.sampler import find_dropouts
from babn_jax.xla.arithmetic import FLOAT32, Arithmetic


def apply_in_training(
    model: ABN,
    params: optax.Params,
    state: Variables,
    inputs: jax.Array,
    key: jax.Array,
    arithmetic: Arithmetic,
) -> tuple[Outputs, Variables]:
    """Return the outputs, and the state with its new batch statistics."""
    variables: Variables = {"params": params, **state}
    if model.frozen_trunk:
        fixed, rest = split_fixed(model, variables)
        variables = merge(jax.lax.stop_gradient(fixed), rest)
    outputs, changed = model.apply(
        variables, inputs, True, arithmetic, rngs=training_keys(key), mutable="batch_stats"
    )
    return cast(Outputs, outputs), {**state, **changed}


def picture_step(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    config: Config,
    resolution: int,
    total_steps: int,
) -> Step:
    def step(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, Metrics]:
        augment = augmentation(config, resolution, is_early(state.step, total_steps))
        return with_augmentation(train_step(loss, optimizer), augment)(state, batch, key)

    return step


def check_trainable(model: ABN, config: Config, shapes: Variables) -> None:
    state = {name: values for name, values in shapes.items() if name != "params"}
    across, down = config.data.tiles

    def train(params: optax.Params, state: Variables, images: jax.Array) -> object:
        return apply_in_training(model, params, state, images, jax.random.key(0), FLOAT32)

    for side in {*config.train.resolutions, config.data.image_size}:
        jax.eval_shape(
            train, shapes["params"], state, np.zeros((2, down * side, across * side, 3), np.float32)
        )

    def trunk(key: jax.Array, images: jax.Array, variables: Variables) -> object:
        return model.apply(variables, method=lambda bound: bound.trunk(images, Mode()))

    picture = np.zeros((config.data.image_size, config.data.image_size, 3), np.float32)
    if model.frozen_trunk and find_dropouts(trunk, picture, shapes).rates:
        raise BabnError("A frozen trunk trains without dropout, so it must not have any.")
