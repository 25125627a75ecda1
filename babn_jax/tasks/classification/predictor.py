"""Sampling a classifier on uint8 pictures of its own size."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from babn_jax.config import Config
from babn_jax.models.abn import ABN, Variables, outputs_and_features
from babn_jax.models.inputs import normalise
from babn_jax.uncertainty.moments import summarise_samples
from babn_jax.uncertainty.prediction import Prediction, Sampled, Temperatures, finisher, measurer
from babn_jax.uncertainty.sampler import Sampler
from babn_jax.xla.arithmetic import Arithmetic
from babn_jax.xla.precision import choose_arithmetic

ImageForward = Callable[[Variables, jax.Array], Sampled]


def image_forward(model: ABN, config: Config, arithmetic: Arithmetic) -> ImageForward:
    """Return `forward(variables, uint8 images)`, in evaluation mode."""

    def forward(variables: Variables, images: jax.Array) -> Sampled:
        inputs = normalise(images, config.data)
        outputs, features = outputs_and_features(model, variables, inputs, arithmetic)
        return Sampled(**outputs._asdict(), features=features)

    return _on_both_views(forward) if config.predict.mirror else forward


def _on_both_views(forward: ImageForward) -> ImageForward:
    """Average over an image and its mirror image. They share a batch, and so their masks."""

    def averaged(variables: Variables, images: jax.Array) -> Sampled:
        count = len(images)
        both = forward(variables, jnp.concatenate([images, images[:, :, ::-1]]))
        if (maps := both.attention_map) is not None:
            both = both._replace(attention_map=maps.at[count:].set(maps[count:, :, ::-1]))
        return jax.tree.map(lambda x: (x[:count] + x[count:]) / 2, both)

    return averaged


class Predictor:
    """It compiles once, whatever the number of images. `num_samples=None` leaves dropout off."""

    def __init__(
        self, model: ABN, variables: Variables, config: Config, num_samples: int | None
    ) -> None:
        forward = image_forward(model, config, choose_arithmetic(config.predict.precision))
        example = np.zeros((config.data.image_size, config.data.image_size, 3), np.uint8)
        self.sampler = Sampler(forward, variables, example, num_samples, config.predict.masks)
        self._finish = finisher(config.predict.rule)

    def __call__(self, images: np.ndarray, seed: int, temperatures: Temperatures) -> Prediction:
        (answers,) = self.at_each(images, seed, [temperatures])
        return answers

    def at_each(
        self, images: np.ndarray, seed: int, temperatures: Sequence[Temperatures]
    ) -> list[Prediction]:
        """Sample once, and return the answers at each of the temperatures."""
        return self.sampler.summarise(images, seed, measurer(temperatures), self._finish)

    def from_samples(self, sampled: Sampled, temperatures: Temperatures) -> Prediction:
        """Answer from what `sampler.samples` returned."""
        (answers,) = summarise_samples(sampled, measurer([temperatures]), self._finish)
        return jax.device_get(answers)
