"""A trained classifier, as Python users meet it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from numpy.typing import ArrayLike

from babn_jax.console import progress
from babn_jax.data.pictures.reading import PictureFiles, Pictures, fit_arrays
from babn_jax.errors import BabnError
from babn_jax.models.abn import ABN, Outputs, Variables
from babn_jax.models.build import build_classifier
from babn_jax.models.contract import Arrays
from babn_jax.runs.folder import Settings
from babn_jax.tasks.classification.predictor import Predictor
from babn_jax.tasks.contract import Location, Run
from babn_jax.trust.gates import Gates
from babn_jax.uncertainty.prediction import UNCALIBRATED, Prediction, Temperatures
from babn_jax.uncertainty.sampler import join

_BATCH_BYTES = 2**23
_MAX_BATCH = 256


class Classifier(Run):
    """What `load` returns for a run on pictures.

    Attributes:
        config: The settings that it was trained with.
        class_names: The classes, in the order of `probs`.
        model: The Linen module. With `variables` it is a pure function, for transforms of your own.
        variables: Its weights. Assign others, and `predict` and `forward` use those.
        temperature: What the attention and the perception logits are divided by.
        gates: Turns a prediction into accept-or-review decisions.
    """

    model: ABN

    def __init__(self, settings: Settings, variables: Variables, calibration: Arrays) -> None:
        super().__init__(settings, variables)
        self.class_names = settings.class_names
        self.model = build_classifier(self.config.model, len(self.class_names))
        self._forward = jax.jit(self.model.apply)
        self._predictors: dict[int | None, Predictor] = {}
        self.use_calibration(calibration)

    def predict(
        self,
        images: ArrayLike | PictureFiles | Location | Sequence[Location],
        num_samples: int | None = None,
        seed: int = 0,
    ) -> Prediction:
        """Classify pictures, with dropout on and the run's temperatures.

        Args:
            images: A uint8 array (N, H, W, C) of any height and width, or a list of paths.
            num_samples: T. By default it is the run's.
            seed: Seeds the masks. A picture's answer does not depend on the other pictures.
        """
        pictures = self._as_pictures(images)
        predictor = self.predictor(self.count_samples(num_samples))
        batches = self.batches(pictures, predictor)
        return join([predictor(batch, seed, self.temperature) for batch in batches])

    def forward(self, normalised: ArrayLike) -> Outputs:
        """Run the network once in float32, with dropout off and no temperature.

        Args:
            normalised: (N, H, W, 3), after `(pixels / 255 - config.data.mean) / config.data.std`.
        """
        if np.ndim(normalised) != 4 or np.shape(normalised)[-1] != 3:
            raise BabnError(
                f"forward takes normalised images (N, H, W, 3), not {np.shape(normalised)}."
            )
        return self._forward(self.variables, np.asarray(normalised, np.float32))

    def predict_without_dropout(self, images: Pictures) -> Prediction:
        """Make one uncalibrated pass, as an ABN that is not Bayesian does."""
        predictor = self.predictor(None)
        return join(
            [predictor(batch, 0, UNCALIBRATED) for batch in self.batches(images, predictor)]
        )

    @property
    def notes(self) -> list[str]:
        """What a reader of this run's answers should know."""
        notes = list(self.settings.notes)
        # At a rate of 0, a user's backbone may still have dropout of its own.
        if not self.config.model.dropout_rate and not (
            self.settings.own_backbone and self.predictor(self.count_samples()).sampler.has_dropout
        ):
            notes.append(
                "This model has no dropout, so its samples are all alike and epistemic is 0."
            )
        return notes

    def use_calibration(self, calibration: Arrays) -> None:
        self.temperature = Temperatures(*map(float, calibration.get("temperature", ())))
        self.gates = Gates(calibration)

    def predictor(self, num_samples: int | None) -> Predictor:
        """The compiled predictor for T samples, or with `None` for one pass with dropout off."""
        if num_samples not in self._predictors:
            self._predictors[num_samples] = Predictor(
                self.model, self.variables, self.config, num_samples
            )
        self._predictors[num_samples].sampler.use(self.variables)
        return self._predictors[num_samples]

    def predict_at_each(
        self,
        images: Pictures,
        temperatures: Sequence[Temperatures],
        title: str,
        num_samples: int | None = None,
    ) -> list[Prediction]:
        """Sample once, showing the progress, and answer at each of the temperatures."""
        predictor, parts, done = self.predictor(self.count_samples(num_samples)), [], 0
        with progress(title, len(images)) as show:
            for batch in self.batches(images, predictor):
                parts.append(predictor.at_each(batch, 0, temperatures))
                show(done := done + len(batch))
        return join(parts)

    def batches(self, images: Pictures, predictor: Predictor) -> Iterator[np.ndarray]:
        """Yield images of the model's size, in batches that keep every worker busy."""
        size = self.batch_size(predictor)
        for start in range(0, len(images), size):
            yield fit_arrays(images[start : start + size], self.config.data)

    def batch_size(self, predictor: Predictor) -> int:
        one_round = predictor.sampler.tile * predictor.sampler.workers
        images = min(_MAX_BATCH, _BATCH_BYTES // (3 * self.config.data.image_size**2))
        return one_round * max(1, images // one_round)

    def _as_pictures(self, given: object) -> Pictures:
        if isinstance(given, PictureFiles):
            return given
        images = np.asarray([given] if isinstance(given, str | os.PathLike) else given)
        if not images.ndim or not len(images):
            raise BabnError("predict needs at least one image, as an array or a list of paths.")
        if isinstance(images[0], str | os.PathLike):
            return PictureFiles(np.array([Path(path) for path in images]), self.config.data)
        is_batch = images.ndim == 4 and images.shape[-1] in (1, 3, 4) and images.size
        if images.dtype != np.uint8 or not is_batch:
            raise BabnError(
                f"predict takes uint8 images (N, H, W, C) with 1, 3 or 4 channels, not {images.dtype} {images.shape}."
            )
        return images
