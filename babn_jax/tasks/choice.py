"""Which task a config asks for."""

from typing import Any

from babn_jax.config import Config
from babn_jax.models.build import backbone_of
from babn_jax.models.contract import Backbone
from babn_jax.tasks.classification.task import Classification
from babn_jax.tasks.contract import Task
from babn_jax.tasks.regression.pictures.task import PictureRegression
from babn_jax.tasks.regression.task import Regression


def task_for(config: Config) -> Task[Any]:
    if not config.is_regression:
        return Classification()
    on_pictures = config.data.target is not None and isinstance(backbone_of(config.model), Backbone)
    return PictureRegression() if on_pictures else Regression()
