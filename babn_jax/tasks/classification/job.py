"""Binding a model, its step and its data into a job for the loop."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from babn_jax.config import Config, Model, Train
from babn_jax.data.batches import Order, stream
from babn_jax.data.examples import Examples
from babn_jax.data.tables.encoding import Encoding
from babn_jax.models.abn import ABN
from babn_jax.models.build import build_regressor
from babn_jax.tasks.regression.job import regression_loss
from babn_jax.training.augmentation import classification_step, jitter_at
from babn_jax.training.devices import batch_mesh, compiler_options, replicate
from babn_jax.training.loop import Call, Job
from babn_jax.training.optimizers import build_optimizer
from babn_jax.training.steps import (
    Batch,
    Step,
    init_state,
    repeated,
    train_step,
    with_resident_data,
    with_sharded_batch,
)
from babn_jax.xla.arithmetic import choose_arithmetic

MAX_RESIDENT_PICTURE_BYTES = 2**27
_REGRESSION_STEPS_PER_CALL = 50
_COST_EXPONENT = 1.5  # of a step, in its resolution: under 2, as the optimiser's cost is fixed


def count_steps(train: Train, count: int) -> tuple[int, int]:
    """Return the batch size and the number of steps for `count` examples."""
    size = min(train.batch_size, count)
    steps = math.ceil((train.epochs or 3) * count / size)
    return size, steps if train.epochs else max(steps, train.steps)


def classification_job(config: Config, model: ABN, variables: Any, examples: Examples) -> Job:
    size, total = count_steps(config.train, len(examples))
    optimizer = build_optimizer(config.train, total, config.model.frozen_trunk)
    order = Order(
        len(examples), config.seed, examples.targets if config.train.balance_classes else None
    )
    mesh = batch_mesh()
    resident = (
        isinstance(examples.inputs, np.ndarray)
        or examples.inputs.nbytes <= MAX_RESIDENT_PICTURE_BYTES
    )
    resolutions = config.train.resolutions or (config.data.image_size,)

    @functools.cache
    def compiled(resolution: int, jitter: float) -> Step:
        arithmetic = choose_arithmetic(config.train.precision)
        stage = config.replace({"train.jitter": jitter})
        step = with_sharded_batch(
            classification_step(model, optimizer, stage, resolution, arithmetic), mesh
        )
        return jax.jit(
            with_resident_data(step) if resident else step,
            donate_argnums=0,
            compiler_options=compiler_options(mesh),
        )

    def calls(start: int) -> Iterator[Call]:
        key = jax.random.wrap_key_data(
            replicate(jax.random.key_data(jax.random.key(config.seed)), mesh)
        )
        if resident:
            inputs, targets = replicate((np.asarray(examples.inputs), examples.targets), mesh)
        else:
            pictures = stream(examples.inputs, order, size, range(start, total))
        for number in range(start, total):
            index, epoch = order.draw(number * size, size)
            if not resident:
                inputs, targets = next(pictures), examples.targets[index]
            jitter = jitter_at(config.train, number, total)
            step = compiled(resolutions[number * len(resolutions) // total], jitter)
            yield functools.partial(step, batch=Batch(inputs, targets, index, epoch), key=key)

    def work(steps: int) -> float:
        shares = np.clip(steps * len(resolutions) / total - np.arange(len(resolutions)), 0, 1)
        return float(shares @ np.power(resolutions, _COST_EXPONENT))

    state = jax.jit(init_state, static_argnums=1)(variables, optimizer)
    return Job(state, calls, mesh, total, size, len(examples), work=work)


def regression_job(config: Config, encoding: Encoding, examples: Examples) -> Job:
    size, wanted = count_steps(config.train, len(examples))
    per_call = math.ceil(wanted / math.ceil(wanted / _REGRESSION_STEPS_PER_CALL))
    total = math.ceil(wanted / per_call) * per_call
    start_state, steps = _compiled_regression(config.model, config.train, total)
    order, key = Order(len(examples), config.seed), jax.random.key(config.seed)
    # So small a network would spend longer combining devices' gradients than computing them.
    mesh = batch_mesh(jax.local_devices()[:1])

    def calls(start: int) -> Iterator[Call]:
        inputs, targets = replicate(
            (examples.inputs, encoding.target.encode(examples.targets)[:, 0].astype(np.float32)),
            mesh,
        )
        for number in range(start, total, per_call):
            index, epoch = np.reshape(
                order.draw(number * size, per_call * size), (2, per_call, size)
            )
            yield functools.partial(steps, batch=Batch(inputs, targets, index, epoch), key=key)

    return Job(
        start_state(key, examples.inputs[:1]),
        calls,
        mesh,
        total,
        size,
        len(examples),
        per_call,
    )


@functools.cache
def _compiled_regression(model: Model, train: Train, total_steps: int) -> tuple[Any, Step]:
    network, optimizer = build_regressor(model), build_optimizer(train, total_steps)
    step = with_resident_data(train_step(regression_loss(network, model.learn_noise), optimizer))
    start = jax.jit(
        lambda key, row: init_state(network.init(key, row), optimizer),
        compiler_options={"xla_backend_optimization_level": 0},  # optimising takes a second
    )
    return start, jax.jit(repeated(step), donate_argnums=0)
