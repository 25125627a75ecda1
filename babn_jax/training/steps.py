"""The train step, and combinators that return the same kind of step that they take."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax

from babn_jax.models.abn import Variables


class TrainState(NamedTuple):
    """All that changes during training."""

    step: jax.Array
    params: optax.Params
    model_state: Variables
    """The variables that have no gradient, such as batch statistics."""
    opt_state: optax.OptState

    @property
    def variables(self) -> Variables:
        """What a Linen model's `apply` takes."""
        return {"params": self.params, **self.model_state}


class Batch(NamedTuple):
    """Examples, with the position and the epoch that each was drawn from."""

    inputs: Any
    """An array, or any pytree of arrays that the loss understands."""
    targets: Any
    """The same."""
    indices: Any = None
    """(N,), which `with_resident_data` and alternating flips need."""
    epoch: Any = None
    """(N,), which alternating flips need."""


Metrics = dict[str, jax.Array]
Loss = Callable[[Any, Variables, Batch, jax.Array], tuple[jax.Array, tuple[Variables, Metrics]]]
"""`loss(params, model_state, batch, key) -> (loss, (model_state, metrics))`."""


class Step(Protocol):
    """One step of training. Pass the same key at every step."""

    def __call__(
        self, state: TrainState, batch: Batch, key: jax.Array
    ) -> tuple[TrainState, Metrics]: ...


def training_keys(key: jax.Array) -> dict[str, jax.Array]:
    """The `rngs` of a Linen model. A stream of any other name falls back on "params"."""
    return {"dropout": key, "params": jax.random.fold_in(key, 1)}


def init_state(variables: Variables, optimizer: optax.GradientTransformation) -> TrainState:
    """Start from the variables that a Linen model's `init` returns."""
    rest = {name: values for name, values in variables.items() if name != "params"}
    params = variables["params"]
    return TrainState(jnp.zeros((), jnp.int32), params, rest, optimizer.init(params))


def train_step(loss: Loss, optimizer: optax.GradientTransformation) -> Step:
    """Build one gradient step. Its key is folded with the step number, so resuming replays it.

    Args:
        loss: `loss(params, model_state, batch, key) -> (loss, (model_state, metrics))`.
        optimizer: Any optax transformation.

    Examples:
        >>> def loss(params, model_state, batch, key):
        ...     return jnp.mean((params * batch.inputs - batch.targets) ** 2), (model_state, {})
        >>> sgd = optax.sgd(0.5)
        >>> step, state = train_step(loss, sgd), init_state({"params": 0.0}, sgd)
        >>> state, metrics = step(state, Batch(1.0, 3.0), jax.random.key(0))
        >>> float(metrics["loss"]), float(state.params)
        (9.0, 3.0)
    """

    def step(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, Metrics]:
        (value, (model_state, metrics)), grads = jax.value_and_grad(loss, has_aux=True)(
            state.params, state.model_state, batch, jax.random.fold_in(key, state.step)
        )
        updates, opt_state = optimizer.update(grads, state.opt_state, state.params)
        params = optax.apply_updates(state.params, updates)
        new_state = TrainState(state.step + 1, params, model_state, opt_state)
        return new_state, {"loss": value, **metrics}

    return step


def with_augmentation(step: Step, augment: Callable[[jax.Array, Batch], Batch]) -> Step:
    """Apply `augment(key, batch)` inside the step."""

    def augmented(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, Metrics]:
        augment_key, step_key = jax.random.split(key)
        return step(state, augment(jax.random.fold_in(augment_key, state.step), batch), step_key)

    return augmented


def with_resident_data(step: Step) -> Step:
    """Take a `Batch` whose inputs and targets are the whole data set, and gather its `indices`.

    With the data already on the device, only the indices travel at each step.
    """

    def gathering(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, Metrics]:
        inputs, targets = batch.inputs[batch.indices], batch.targets[batch.indices]
        return step(state, batch._replace(inputs=inputs, targets=targets), key)

    return gathering


def with_sharded_batch(step: Step, mesh: jax.sharding.Mesh) -> Step:
    """Split the batch over all the devices of `mesh`. The batch size need not divide evenly."""
    split = jax.NamedSharding(mesh, jax.sharding.PartitionSpec(mesh.axis_names))
    whole = jax.NamedSharding(mesh, jax.sharding.PartitionSpec())

    def sharded(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, Metrics]:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            result = step(state, jax.lax.with_sharding_constraint(batch, split), key)
        return jax.lax.with_sharding_constraint(result, whole)

    return sharded if mesh.size > 1 else step


def repeated(step: Step) -> Step:
    """Run a resident-data step once for each row of a two-dimensional `indices`, in one call.

    This is for small dense models. On a CPU, XLA's convolution gradients are slow in a loop.
    """

    def many(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, Metrics]:
        def one(state: TrainState, drawn: Batch) -> tuple[TrainState, Metrics]:
            return step(state, batch._replace(indices=drawn.indices, epoch=drawn.epoch), key)

        state, metrics = jax.lax.scan(one, state, batch._replace(inputs=None, targets=None))
        return state, jax.tree.map(jnp.mean, metrics)

    return many
