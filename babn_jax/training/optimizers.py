"""The optimisers that a config can name, as optax chains. They know parameters only by role."""

import math

import jax.numpy as jnp
import optax

from babn_jax.config import Train
from babn_jax.models.roles import Role, Roles, map_with_roles
from babn_jax.training.muon import muon

# Under Muon, scales and biases learn this many times as fast as the head.
_VECTOR_SPEED = 5
_PRETRAINED_SPEED = 0.01


def build_optimizer(train: Train, total_steps: int, roles: Roles) -> optax.GradientTransformation:
    def at_rate(peak: float) -> optax.GradientTransformation:
        return optax.scale_by_learning_rate(_schedule(train, peak, total_steps))

    decay = optax.add_decayed_weights(train.weight_decay)
    adam = optax.scale_by_adam(b2=0.99)
    head = optax.chain(adam, decay, at_rate(train.head_learning_rate))
    # A checkpoint stores each chain's state under its name here.
    if train.optimizer == "sgd":
        sgd = optax.chain(decay, optax.trace(train.momentum), at_rate(train.learning_rate))
        chains = {"kernels": sgd, "norms": sgd, "head": sgd}
    elif train.optimizer == "adamw":
        adamw = optax.chain(adam, decay, at_rate(train.learning_rate))
        chains = {"kernels": adamw, "norms": adamw, "head": head}
    else:
        chains = {
            "kernels": muon(train.momentum, at_rate(train.learning_rate), roles),
            "norms": optax.chain(adam, at_rate(_VECTOR_SPEED * train.head_learning_rate)),
            "head": head,
        }
    chains["frozen"] = optax.set_to_zero()
    head_vectors = "norms" if train.optimizer == "muon" else "head"
    chain_of = {
        Role.KERNEL: "kernels",
        Role.NORMALISED_KERNEL: "kernels",
        Role.VECTOR: "norms",
        Role.FROZEN: "frozen",
        Role.HEAD_KERNEL: "head",
        Role.HEAD_VECTOR: head_vectors,
        Role.MAP_KERNEL: "head",
        Role.MAP_SCALE: head_vectors,
    }
    if Role.PRETRAINED in roles.values():
        chains["pretrained"] = optax.chain(adam, at_rate(_PRETRAINED_SPEED * train.learning_rate))
        chain_of[Role.PRETRAINED] = "pretrained"
    # A long run can turn the map upside down, through its kernel or through the scale after it.
    if train.positive_map:
        chains["positive"] = optax.chain(chains["head"], optax.keep_params_nonnegative())
        # The scale is set to 1, not frozen, because starting weights may bring a negative one.
        chains["one"] = optax.stateless_with_tree_map(lambda _, scale: 1 - jnp.asarray(scale))
        chain_of |= {Role.MAP_KERNEL: "positive", Role.MAP_SCALE: "one"}
    return optax.partition(
        chains, lambda params: map_with_roles(lambda role, _: chain_of[role], roles, params)
    )


def unused_settings(train: Train) -> dict[str, str]:
    """The settings that this optimiser and schedule do not read, each with what excludes it."""
    unused = {"train.steps": "a run whose train.epochs is set"} if train.epochs else {}
    if train.optimizer == "sgd":
        unused["train.head_learning_rate"] = "the optimiser 'sgd'"
    if train.optimizer == "adamw":
        unused["train.momentum"] = "the optimiser 'adamw'"
    if train.schedule == "linear":
        unused["train.milestones"] = unused["train.milestone_factor"] = "a linear schedule"
    return unused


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
