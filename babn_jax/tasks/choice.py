"""Which task a config asks for."""

from typing import Any

from babn_jax.config import Config
from babn_jax.tasks.classification.task import Classification
from babn_jax.tasks.contract import Task
from babn_jax.tasks.regression.task import Regression


def task_for(config: Config) -> Task[Any]:
    return Regression() if config.is_regression else Classification()
