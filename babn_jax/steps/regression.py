"""The regressor's loss, composed into a call that runs many steps."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from babn_jax.maths.losses import beta_nll, gaussian_nll
from babn_jax.models.mlp import MLP
from babn_jax.steps.train import (
    Batch,
    Metrics,
    Step,
    TrainState,
    init_state,
    repeated,
    train_step,
    with_resident_data,
)

_MIN_FOLDS = 10
_MAX_ROWS_LEFT_OUT = 1000


def initial_regression_state(
    model: MLP,
    optimizer: optax.GradientTransformation,
    keep_best: bool,
    key: jax.Array,
    row: jax.Array,
) -> TrainState:
    variables = dict(model.init(key, row))
    if keep_best:
        variables |= {
            "best_params": variables["params"],
            "best_loss": jnp.full(model.members, jnp.inf),
        }
    return init_state(variables, optimizer)


def regression_steps(
    model: MLP, optimizer: optax.GradientTransformation, learn_noise: bool, keep_best: bool
) -> Step:
    """With `keep_best`, member m leaves out every tenth row from the m-th, and is judged on those."""
    folds, members = max(_MIN_FOLDS, model.members), jnp.arange(model.members)
    apply: Callable[..., Any] = model.apply

    def loss(
        params: Any, state: Any, batch: Batch, key: jax.Array
    ) -> tuple[jax.Array, tuple[Any, Metrics]]:
        means, variances = apply(
            {"params": params}, batch.inputs, train=True, rngs={"dropout": key}
        )
        targets = batch.targets[:, None]
        losses = beta_nll(means, variances, targets) if learn_noise else (means - targets) ** 2
        if keep_best:
            losses *= batch.indices[:, None] % folds != members[None]
        return losses.mean(), (state, {"squared_error": jnp.mean((means - targets) ** 2)})

    steps = repeated(with_resident_data(train_step(loss, optimizer)))

    def keeping_best(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, Metrics]:
        state, metrics = steps(state, batch, key)
        count = max(1, min(_MAX_ROWS_LEFT_OUT, len(batch.targets) // folds))
        blocks = jnp.linspace(0, max(0, len(batch.targets) // folds - 1), count).round().astype(int)
        rows = members[:, None] + folds * blocks[None]
        means, variances = apply({"params": state.params}, batch.inputs[rows])
        targets = batch.targets[rows.T]
        losses = gaussian_nll(means, variances, targets) if learn_noise else (means - targets) ** 2
        now = {"best_params": state.params, "best_loss": losses.mean(axis=0)}
        better = now["best_loss"] < state.model_state["best_loss"]
        kept = jax.tree.map(
            lambda new, old: jnp.where(better.reshape(-1, *[1] * (new.ndim - 1)), new, old),
            now,
            state.model_state,
        )
        return state._replace(model_state=kept), metrics

    return keeping_best if keep_best else steps
