"""A trained classifier, as Python users meet it."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from babn_jax.data.pictures.reading import PictureFiles, fit_array
from babn_jax.errors import BabnError
from babn_jax.models.abn import Outputs
from babn_jax.models.build import build_classifier
from babn_jax.runs.folder import Settings
from babn_jax.tasks.classification.predictor import UNCALIBRATED, Prediction, Predictor
from babn_jax.trust.gates import Gates
from babn_jax.uncertainty.sampler import join

_BATCH_BYTES = 2**23


class Classifier:
    """What `load` returns for an image run.

    Attributes:
        model: The Linen module. With `variables` it is a pure function, for transforms of your own.
        temperature: The divisors of the attention and the perception logits.
        gates: Turns a prediction into accept-or-review decisions.
    """

    def __init__(
        self, settings: Settings, variables: Any, calibration: dict[str, np.ndarray]
    ) -> None:
        self.settings, self.config, self.class_names = (
            settings,
            settings.config,
            settings.class_names,
        )
        self.model, self.variables = (
            build_classifier(self.config.model, len(self.class_names)),
            variables,
        )
        self._predictors: dict[int | None, Predictor] = {}
        self.use_calibration(calibration)

    def use_calibration(self, calibration: dict[str, np.ndarray]) -> None:
        self.temperature = calibration.get("temperature", UNCALIBRATED)
        self.gates = Gates(calibration)

    def predict(self, images: Any, num_samples: int | None = None, seed: int = 0) -> Prediction:
        """Classify uint8 images (N, H, W, C), or a list of paths, with the run's T by default."""
        if isinstance(images, str | os.PathLike):
            images = [images]
        if not hasattr(images, "__len__") or not len(images):
            raise BabnError("predict needs at least one image, as an array or a list of paths.")
        if isinstance(images[0], str | os.PathLike):
            images = PictureFiles(np.array([Path(path) for path in images]), self.config.data)
        elif not isinstance(images, PictureFiles):
            images = _checked(images)
        return join([answers[0] for answers in self.in_batches(images, num_samples, seed)])

    def forward(self, normalised: Any) -> Outputs:
        """Run the network once in float32, with dropout off and no temperature."""
        if np.ndim(normalised) != 4 or np.shape(normalised)[-1] != 3:
            raise BabnError(
                f"forward takes normalised images (N, H, W, 3), not {np.shape(normalised)}."
            )
        return self._forward(self.variables, np.asarray(normalised, np.float32))

    def in_batches(
        self,
        images: Any,
        num_samples: int | None = None,
        seed: int = 0,
        also_uncalibrated: bool = False,
    ) -> Iterator[list[Prediction]]:
        """Yield the answers for successive batches: the calibrated ones, then any uncalibrated."""
        predictor = self.predictor(
            self.config.predict.samples if num_samples is None else num_samples
        )
        temperatures = [self.temperature, UNCALIBRATED][: 1 + also_uncalibrated]
        for batch in self.batches(images, predictor):
            yield predictor(batch, seed, temperatures)

    def batches(self, images: Any, predictor: Predictor) -> Iterator[np.ndarray]:
        """Yield images of the model's size, in batches that keep every worker busy."""
        size = self.batch_size(predictor)
        for start in range(0, len(images), size):
            yield np.stack(
                [
                    fit_array(image, self.config.data)
                    for image in np.asarray(images[start : start + size])
                ]
            )

    def batch_size(self, predictor: Predictor) -> int:
        one_round = predictor.sampler.tile * predictor.sampler.workers
        images = min(256, _BATCH_BYTES // (3 * self.config.data.image_size**2))
        return one_round * max(1, images // one_round)

    def predictor(self, num_samples: int | None) -> Predictor:
        """The compiled predictor for T samples, or with None for one pass with dropout off."""
        if num_samples not in self._predictors:
            config = self.config.replace({"model.dropout_rate": 0} if num_samples is None else {})
            model = build_classifier(config.model, len(self.class_names))
            self._predictors[num_samples] = Predictor(
                model, self.variables, config, 1 if num_samples is None else num_samples
            )
        return self._predictors[num_samples]

    def predict_without_dropout(self, images: Any) -> Prediction:
        """One uncalibrated pass, as the ABN that is not Bayesian makes it."""
        predictor = self.predictor(None)
        return join(
            [predictor(batch, 0, [UNCALIBRATED])[0] for batch in self.batches(images, predictor)]
        )

    @property
    def notes(self) -> list[str]:
        """What a reader of this run's answers should know."""
        no_dropout = "This model has no dropout, so its samples are all alike and epistemic is 0."
        return [
            *self.settings.notes,
            *([no_dropout] if self.config.model.dropout_rate == 0 else []),
        ]

    @functools.cached_property
    def _forward(self) -> Any:
        return jax.jit(self.model.apply)


def _checked(images: Any) -> np.ndarray:
    images = np.asarray(images)
    if (
        images.dtype != np.uint8
        or images.ndim != 4
        or images.shape[-1] not in (1, 3, 4)
        or not images.size
    ):
        raise BabnError(
            f"predict takes uint8 images (N, H, W, C) with 1, 3 or 4 channels, not {images.dtype} {images.shape}."
        )
    return images
