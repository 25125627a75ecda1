"""Binding an ABN, its step and its data into a job for the loop."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from babn_jax.config import Config
from babn_jax.data.batches import Order, stream
from babn_jax.data.examples import Examples, Inputs
from babn_jax.models.abn import ABN, Variables, parameter_roles
from babn_jax.models.build import backbone_of
from babn_jax.runs.feature_cache import StoredFeatures
from babn_jax.tasks.pictures.parts import merge, split_fixed
from babn_jax.tasks.pictures.step import picture_step
from babn_jax.training.devices import batch_mesh, replicate
from babn_jax.training.job import Call, Job, Length, length_for
from babn_jax.training.optimizers import build_optimizer
from babn_jax.training.steps import (
    Batch,
    Loss,
    Step,
    TrainState,
    init_state,
    train_step,
    with_resident_data,
    with_sharded_batch,
)
from babn_jax.xla.ahead import compile_ahead
from babn_jax.xla.arithmetic import Arithmetic
from babn_jax.xla.cores import compiler_options
from babn_jax.xla.precision import choose_arithmetic

MAX_RESIDENT_PICTURE_BYTES = 2**27
# A step's cost grows as this power of the resolution. It is under 2, as the optimiser's is fixed.
_COST_EXPONENT = 1.5


LossFor = Callable[[ABN, Arithmetic], Loss]


def picture_job(
    config: Config, model: ABN, variables: Variables, examples: Examples, loss_for: LossFor
) -> Job:
    length = length_for(config.train, len(examples))
    trainer = Trainer(config, model, variables, examples, length, loss_for)
    return trainer.job(variables, config.training_seed, np.arange(len(examples), dtype=np.int32))


class Trainer:
    """Makes jobs on rows of one set of examples. All its jobs share their compiled programs."""

    def __init__(
        self,
        config: Config,
        model: ABN,
        like: Variables,
        examples: Examples,
        length: Length,
        loss_for: LossFor,
        devices: Sequence[jax.Device] | None = None,
    ) -> None:
        """Where the examples hold stored features, the steps start from those."""
        model, self._loss_for = (
            model.clone(takes_features=isinstance(examples.inputs, StoredFeatures)),
            loss_for,
        )
        self._config, self._model, self._examples, self._length = config, model, examples, length
        names = list(flatten_dict(like["params"], sep="/"))
        roles = parameter_roles(model, names, backbone_of(config.model).roles)
        self._optimizer = build_optimizer(config.train, length.steps, roles)
        self._mesh = batch_mesh(devices)
        self._resolutions = config.train.resolutions or (config.data.image_size,)
        in_memory = isinstance(examples.inputs, np.ndarray)
        picture_bytes = len(examples) * math.prod(config.data.input_shape)
        self._resident = not model.takes_features and (
            in_memory or picture_bytes <= MAX_RESIDENT_PICTURE_BYTES
        )
        self._step = functools.cache(self._compile)

    def job(self, variables: Variables, seed: int, rows: np.ndarray) -> Job:
        fixed, rest = (
            split_fixed(self._model, variables) if self._model.takes_features else ({}, variables)
        )
        state = jax.jit(init_state, static_argnums=1)(rest, self._optimizer)
        calls, whole = (
            functools.partial(self._calls, seed, rows),
            functools.partial(_with_fixed, fixed),
        )
        return Job(
            state, calls, self._mesh, self._length, len(rows), work=self._work, completed=whole
        )

    def _calls(self, seed: int, rows: np.ndarray, start: int) -> Iterator[Call]:
        (size, total), train, examples = self._length, self._config.train, self._examples
        order = Order(len(rows), seed, examples.targets[rows] if train.balance_classes else None)
        key_data = replicate(jax.random.key_data(jax.random.key(seed)), self._mesh)
        key = jax.random.wrap_key_data(key_data)
        steps = range(start, total)
        read = None if self._resident else self._read(examples.inputs[rows], order, steps, seed)
        for number in steps:
            drawn, epoch = order.draw(number * size, size)
            index = rows[drawn]
            data = Batch(next(read), examples.targets[index]) if read else self._on_devices
            phase = number * len(self._resolutions) // total
            batch, step = (
                data._replace(indices=index, epoch=epoch),
                self._step(self._resolutions[phase]),
            )
            if number == start:
                later = [self._step(each) for each in dict.fromkeys(self._resolutions[phase:])][1:]
                step = compile_ahead(step, later)
            yield functools.partial(step, batch=batch, key=key)

    def _read(self, inputs: Inputs, order: Order, steps: range, seed: int) -> Iterator[np.ndarray]:
        size = self._length.batch_size
        if not isinstance(inputs, StoredFeatures):
            return stream(inputs, order, size, steps)
        return (
            inputs[order.draw(step * size, size).indices].of_random_views(
                np.random.default_rng([seed, step])
            )
            for step in steps
        )

    @functools.cached_property
    def _on_devices(self) -> Batch:
        whole = Batch(np.asarray(self._examples.inputs), self._examples.targets)
        return replicate(whole, self._mesh)

    def _compile(self, resolution: int) -> Step:
        config = self._config
        arithmetic = choose_arithmetic(config.train.precision)
        loss = self._loss_for(self._model, arithmetic)
        if self._model.takes_features:
            step = train_step(loss, self._optimizer)
        else:
            step = picture_step(loss, self._optimizer, config, resolution, self._length.steps)
        step = with_sharded_batch(step, self._mesh)
        return jax.jit(
            with_resident_data(step) if self._resident else step,
            donate_argnums=0,
            compiler_options=compiler_options(self._mesh),
        )

    def _work(self, steps: int) -> float:
        parts = len(self._resolutions)
        done = np.clip(steps * parts / self._length.steps - np.arange(parts), 0, 1)
        return float(done @ np.power(self._resolutions, _COST_EXPONENT))


def _with_fixed(fixed: Variables, state: TrainState) -> TrainState:
    whole = dict(merge(fixed, state.variables))
    return state._replace(params=whole.pop("params"), model_state=whole)
