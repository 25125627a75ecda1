"""The compiled path from images to answers."""

from collections.abc import Sequence

import jax
import numpy as np

from babn_jax.config import Config
from babn_jax.models.abn import ABN, Variables
from babn_jax.tasks.pictures.forward import picture_sampler
from babn_jax.tasks.pictures.members import readout_of
from babn_jax.uncertainty.moments import summarise_samples
from babn_jax.uncertainty.prediction import (
    Answering,
    Prediction,
    Sampled,
    Temperatures,
    finisher,
    measurer,
)


class Predictor:
    """It compiles once for any number of images, and on an accelerator again for a few.

    `num_samples=None` leaves dropout off.
    """

    def __init__(
        self,
        model: ABN,
        variables: Variables,
        config: Config,
        num_samples: int | None,
        with_evidence: bool = False,
    ) -> None:
        self._model, self.sampler = (
            model,
            picture_sampler(model, variables, config, num_samples, with_evidence),
        )
        self._how = Answering(config.predict.rule, model.good, self.sampler.has_one_block)
        self._finish = finisher(config.predict.rule)
        self.use(variables)

    def use(self, variables: Variables) -> None:
        self.sampler.use(variables)
        self._variables = variables

    def __call__(self, images: np.ndarray, seed: int, temperatures: Temperatures) -> Prediction:
        (answers,) = self.at_each(images, seed, [temperatures])
        return answers

    def at_each(
        self, images: np.ndarray, seed: int, temperatures: Sequence[Temperatures]
    ) -> list[Prediction]:
        """Sample once, and return the answers at each of the temperatures."""
        measure = jax.device_put(
            measurer(temperatures, readout_of(self._model, self._variables), self._how)
        )
        return self.sampler.summarise(images, seed, measure, self._finish)

    def from_samples(self, sampled: Sampled, temperatures: Temperatures) -> Prediction:
        """Answer from what `sampler.samples` returned."""
        measure = measurer([temperatures], readout_of(self._model, self._variables), self._how)
        (answers,) = summarise_samples(sampled, measure, self._finish)
        return jax.device_get(answers)
