"""A trained classifier, as Python users meet it."""

from collections.abc import Sequence
from typing import cast

import jax
import numpy as np

from babn_jax.console import progress
from babn_jax.data.examples import Inputs
from babn_jax.data.pictures.fitting import Fitted
from babn_jax.data.pictures.reading import fit_all
from babn_jax.models.abn import ABN, Variables
from babn_jax.models.contract import Arrays
from babn_jax.runs.folder import Settings
from babn_jax.tasks.classification.detail import Detail
from babn_jax.tasks.classification.predictor import Predictor
from babn_jax.tasks.pictures.run import Images, PictureRun, on_pictures
from babn_jax.trust.gates import Gates
from babn_jax.uncertainty.evidence import Deferred, Evidence
from babn_jax.uncertainty.prediction import UNCALIBRATED, Prediction, Sampled, Temperatures
from babn_jax.uncertainty.sampler import Sampler, join


class Classifier(PictureRun[Prediction]):
    """What `load` returns for a run that names the class of a picture.

    Attributes:
        config: The settings that it was trained with.
        class_names: The classes, in the order of `probs`.
        model: The Linen module. With `variables` it is a pure function, for transforms of your own.
        variables: Its weights. Assign others, and `predict` and `forward` use those.
        temperature: What the attention and the perception logits are divided by.
        gates: Turns a prediction into accept-or-review decisions.
    """

    def __init__(
        self,
        settings: Settings,
        variables: Variables,
        calibration: Arrays,
        model: ABN | None = None,
    ) -> None:
        super().__init__(settings, variables, model)
        self._predictors: dict[int | None, Predictor] = {}
        self._detail = Detail(self.model, self.config.data)
        self.use_calibration(calibration)

    def predict(self, images: Images, num_samples: int | None = None, seed: int = 0) -> Prediction:
        """Classify pictures, with dropout on and the run's temperatures.

        Args:
            images: A uint8 array (N, H, W, C) of any height and width, or a list of paths.
            num_samples: T. By default it is the run's.
            seed: Seeds the masks. A picture's answer does not depend on the other pictures.
        """
        pictures = self.as_pictures(images)
        (answers,) = self.predict_at_each(pictures, [self.temperature], "", num_samples, seed)
        return answers

    def answer(self, fitted: Fitted, num_samples: int | None = None, seed: int = 0) -> Prediction:
        answers = self.predictor(self.count_samples(num_samples))(
            fitted.pixels, seed, self.temperature
        )
        return self._with_maps(answers, fitted.boxes, fitted.pixels)

    def predict_without_dropout(self, images: Inputs) -> Prediction:
        """Make one uncalibrated pass, as an ABN that is not Bayesian does."""
        (answers,) = self._predict(self.predictor(None), images, [UNCALIBRATED], "", 0)
        return answers

    @property
    def notes(self) -> list[str]:
        """What a reader of this run's answers should know."""
        notes = list(self.settings.notes)
        # At a rate of 0, a user's backbone may still have dropout of its own.
        if not self.config.model.dropout_rate and not (
            self.settings.own_backbone and self.sampler().has_dropout
        ):
            notes.append(
                "This model has no dropout, so its samples are all alike and epistemic is 0."
            )
        return notes

    def use_calibration(self, calibration: Arrays) -> None:
        self.temperature = Temperatures(*map(float, calibration.get("temperature", ())))
        self.gates = Gates(calibration)

    def sampler(self, num_samples: int | None = None) -> Sampler[Sampled]:
        return self.predictor(self.count_samples(num_samples)).sampler

    def predictor(self, num_samples: int | None) -> Predictor:
        """The compiled predictor for T samples, or with `None` for one pass with dropout off."""
        if num_samples not in self._predictors:
            self._predictors[num_samples] = Predictor(
                self.model, self.variables, self.config, num_samples
            )
        self._predictors[num_samples].use(self.variables)
        return self._predictors[num_samples]

    def predict_at_each(
        self,
        images: Inputs,
        temperatures: Sequence[Temperatures],
        title: str,
        num_samples: int | None = None,
        seed: int = 0,
    ) -> list[Prediction]:
        """Sample once, and answer at each of the temperatures. With a title, show the progress."""
        predictor = self.predictor(self.count_samples(num_samples))
        return self._predict(predictor, images, temperatures, title, seed)

    def _predict(
        self,
        predictor: Predictor,
        images: Inputs,
        temperatures: Sequence[Temperatures],
        title: str,
        seed: int,
    ) -> list[Prediction]:
        parts, boxes = [], list[np.ndarray]()
        with progress(title, len(images), shown=bool(title)) as show:
            for batch in self.batches(images, predictor.sampler):
                parts.append(predictor.at_each(batch.pixels, seed, temperatures))
                boxes.extend(batch.boxes)
                show(len(boxes))
        return [self._with_maps(each, np.array(boxes), images) for each in join(parts)]

    def _with_maps(self, answers: Prediction, boxes: np.ndarray, images: Inputs) -> Prediction:
        """Make the maps cover the pictures. The attention map of a cropped one stays the crop's."""
        coarse, sharpens = cast(Evidence, answers.evidence), not self.model.light_branches
        # The caller may change these before the evidence is read.
        variables, labels = jax.tree.map(lambda x: x, self.variables), answers.label.copy()
        images = images.copy() if sharpens and isinstance(images, np.ndarray) else images

        def finish() -> Evidence:
            evidence, size = coarse.finer(), self.pictures_at_once
            if sharpens and not self.model.takes_features:
                rows = [slice(start, start + size) for start in range(0, len(labels), size)]
                pixels = (fit_all(images[part], self.config.data).pixels for part in rows)
                grid = evidence.mean.shape[1:]
                weights = [
                    self._detail(variables, x, labels[part], grid)
                    for x, part in zip(pixels, rows, strict=True)
                ]
                evidence = evidence.sharpened(np.concatenate(weights))
            return on_pictures(evidence, boxes)

        if self.config.data.crop is None and answers.attention_map is not None:
            attention = on_pictures(
                Evidence._make([answers.attention_map, answers.attention_std]), boxes
            )
            answers = answers._replace(attention_map=attention.mean, attention_std=attention.std)
        return answers._replace(evidence=Deferred(finish) if sharpens else finish())
