"""The classifier's loss."""

from typing import Any

import jax
import jax.numpy as jnp

from babn_jax.models.abn import ABN, Variables
from babn_jax.tasks.pictures.step import apply_in_training
from babn_jax.training.losses import cross_entropy
from babn_jax.training.mixing import Mixed
from babn_jax.training.steps import Batch, Loss, Metrics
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
        outputs, state = apply_in_training(model, params, state, batch.inputs, key, arithmetic)
        branches = [
            _loss_of(logits, batch.targets, smoothing).mean()
            for logits in (outputs.attention_logits, outputs.perception_logits)
            if logits is not None
        ]
        labels = batch.targets.own if isinstance(batch.targets, Mixed) else batch.targets
        accuracy = jnp.mean(outputs.perception_logits.argmax(axis=-1) == labels)
        return jnp.array(branches).sum(), (state, {"accuracy": accuracy})

    return loss


def _loss_of(logits: jax.Array, targets: jax.Array | Mixed, smoothing: float) -> jax.Array:
    if not isinstance(targets, Mixed):
        return cross_entropy(logits, targets, smoothing)
    own, other = (cross_entropy(logits, labels, smoothing) for labels in targets[:2])
    return own + targets.other_share * (other - own)
