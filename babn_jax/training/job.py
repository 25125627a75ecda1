"""What a task hands to the training loop."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax

from babn_jax.config import Train
from babn_jax.training.steps import Metrics, TrainState

Call = Callable[[TrainState], tuple[TrainState, Metrics]]
"""A compiled step, with its batch and key already bound."""


class Length(NamedTuple):
    batch_size: int
    steps: int


class Job(NamedTuple):
    """All that the loop needs to train one model."""

    state: TrainState
    calls: Callable[[int], Iterator[Call]]  # those that remain after a given step
    mesh: jax.sharding.Mesh
    length: Length
    epoch_size: int
    steps_per_call: int = 1
    work: Callable[[int], float] = float  # the relative cost of the first n steps
    # Adds the weights that the steps do not carry, for a checkpoint and for the result.
    completed: Callable[[TrainState], TrainState] = lambda state: state


def length_for(train: Train, count: int) -> Length:
    """The batch size and the number of steps for `count` examples."""
    size = min(train.batch_size, count)
    steps = math.ceil((train.epochs or 3) * count / size)
    return Length(size, steps if train.epochs else max(steps, train.steps))
