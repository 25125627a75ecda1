"""The regressor's loss."""

from typing import Any

import jax
import jax.numpy as jnp

from babn_jax.models.backbones.mlp import MLP
from babn_jax.training.losses import beta_nll
from babn_jax.training.steps import Batch, Loss, Metrics


def regression_loss(model: MLP, learn_noise: bool) -> Loss:
    """The mean over the members of beta-NLL, or without `learn_noise` of the squared error."""

    def loss(
        params: Any, state: Any, batch: Batch, key: jax.Array
    ) -> tuple[jax.Array, tuple[Any, Metrics]]:
        outputs: Any = model.apply(
            {"params": params}, batch.inputs, train=True, rngs={"dropout": key}
        )
        targets = batch.targets[:, None]
        squared_error = jnp.mean((outputs.means - targets) ** 2)
        value = (
            beta_nll(outputs.means, outputs.variances, targets).mean()
            if learn_noise
            else squared_error
        )
        return value, (state, {"squared_error": squared_error})

    return loss
