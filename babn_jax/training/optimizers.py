"""The optimisers that a config can name, as optax chains."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax

from babn_jax.config import Train
from babn_jax.training.muon import muon

# Under Muon, batch norm's scales and biases learn this many times as fast as the head.
_NORM_SPEED = 5


def build_optimizer(
    train: Train, total_steps: int, frozen_trunk: bool = False
) -> optax.GradientTransformation:
    def at_rate(peak: float) -> optax.GradientTransformation:
        return optax.scale_by_learning_rate(_schedule(train, peak, total_steps))

    decay = optax.add_decayed_weights(train.weight_decay)
    adam = optax.scale_by_adam(b2=0.99)
    head = optax.chain(adam, decay, at_rate(train.head_learning_rate))
    if train.optimizer == "sgd":
        sgd = optax.chain(decay, optax.trace(train.momentum), at_rate(train.learning_rate))
        chains = {"kernels": sgd, "norms": sgd, "head": sgd}
    elif train.optimizer == "adamw":
        adamw = optax.chain(adam, decay, at_rate(train.learning_rate))
        chains = {"kernels": adamw, "norms": adamw, "head": head}
    else:
        chains = {
            "kernels": muon(train.momentum, at_rate(train.learning_rate)),
            "norms": optax.chain(adam, at_rate(_NORM_SPEED * train.head_learning_rate)),
            "head": head,
        }

    if train.positive_map:
        chains["positive"] = optax.chain(chains["head"], optax.keep_params_nonnegative())
        # Held at 1, and not just frozen: starting weights may bring a negative scale.
        chains["one"] = optax.stateless_with_tree_map(lambda _, scale: 1 - jnp.asarray(scale))

    def group(path: Any, _: jax.Array) -> str:
        first, last = path[0].key, path[-1].key
        if frozen_trunk and first == "trunk":
            return "frozen"
        # A long run can turn the map upside down, through the kernel or the scale after it.
        if train.positive_map and first == "head" and path[1].key == "map" and last != "bias":
            return "positive" if last == "kernel" else "one"
        if first in ("head", "classifier") and (last == "kernel" or train.optimizer != "muon"):
            return "head"
        return "kernels" if last == "kernel" else "norms"

    return optax.partition(
        {**chains, "frozen": optax.set_to_zero()},
        lambda params: jax.tree.map_with_path(group, params),
    )


def _schedule(train: Train, peak: float, total_steps: int) -> optax.Schedule:
    if train.schedule == "linear":
        decay = optax.linear_schedule(peak, 0, total_steps)
    else:
        drops = {
            math.ceil(share * total_steps): train.milestone_factor for share in train.milestones
        }
        decay = optax.piecewise_constant_schedule(peak, drops)
    warmup_steps = max(1, train.warmup * total_steps)
    return lambda step: decay(step) * jnp.minimum(1, (step + 1) / warmup_steps)
