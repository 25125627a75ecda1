"""The classifier's loss, and the train step that a config describes."""

from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax

from babn_jax.config import Config
from babn_jax.errors import BabnError
from babn_jax.models.abn import ABN, Outputs, Variables
from babn_jax.models.layers import Mode
from babn_jax.training.augmentation import augmentation
from babn_jax.training.losses import cross_entropy
from babn_jax.training.steps import (
    Batch,
    Loss,
    Metrics,
    Step,
    train_step,
    training_keys,
    with_augmentation,
)
from babn_jax.uncertainty.sampler import find_dropouts
from babn_jax.xla.arithmetic import FLOAT32, Arithmetic


def classification_loss(
    model: ABN, smoothing: float = 0.0, arithmetic: Arithmetic = FLOAT32
) -> Loss:
    """The sum of both branches' cross-entropies, as a loss for `train_step`.

    Args:
        model: The network. A batch holds its normalised pictures and their class numbers.
        smoothing: The share of each label that is spread over all classes.
    """

    def loss(
        params: Any, state: Variables, batch: Batch, key: jax.Array
    ) -> tuple[jax.Array, tuple[Variables, Metrics]]:
        if model.frozen_trunk and "trunk" in params:
            params = {**params, "trunk": jax.lax.stop_gradient(params["trunk"])}
        applied, changed = model.apply(
            {"params": params, **state},
            batch.inputs,
            train=True,
            arithmetic=arithmetic,
            rngs=training_keys(key),
            mutable="batch_stats",
        )
        outputs = cast(Outputs, applied)
        branches = [
            cross_entropy(logits, batch.targets, smoothing).mean()
            for logits in (outputs.attention_logits, outputs.perception_logits)
            if logits is not None
        ]
        accuracy = jnp.mean(outputs.perception_logits.argmax(axis=-1) == batch.targets)
        return jnp.array(branches).sum(), ({**state, **changed}, {"accuracy": accuracy})

    return loss


def classification_step(
    model: ABN,
    optimizer: optax.GradientTransformation,
    config: Config,
    resolution: int,
    arithmetic: Arithmetic,
) -> Step:
    loss = classification_loss(model, config.train.label_smoothing, arithmetic)
    return with_augmentation(train_step(loss, optimizer), augmentation(config, resolution))


def check_trainable(model: ABN, config: Config, shapes: Variables) -> None:
    state = {name: values for name, values in shapes.items() if name != "params"}
    for side in {*config.train.resolutions, config.data.image_size}:
        batch = Batch(np.zeros((2, side, side, 3), np.float32), np.zeros(2, np.int32))
        jax.eval_shape(
            classification_loss(model), shapes["params"], state, batch, jax.random.key(0)
        )

    def trunk(key: jax.Array, images: jax.Array, variables: Variables) -> object:
        return model.apply(variables, method=lambda bound: bound.trunk(images, Mode()))

    picture = np.zeros((config.data.image_size, config.data.image_size, 3), np.float32)
    if model.frozen_trunk and find_dropouts(trunk, picture, shapes).rates:
        raise BabnError("A frozen trunk trains without dropout, so it must not have any.")
