"""A trained classifier, as Python users meet it."""

from collections.abc import Sequence

from babn_jax.console import progress
from babn_jax.data.examples import Inputs
from babn_jax.data.pictures.fitting import Fitted
from babn_jax.models.abn import ABN, Variables
from babn_jax.models.contract import Arrays
from babn_jax.runs.folder import Settings
from babn_jax.tasks.classification.predictor import Predictor
from babn_jax.tasks.pictures.run import Images, PictureRun
from babn_jax.trust.gates import Gates
from babn_jax.uncertainty.prediction import UNCALIBRATED, Prediction, Temperatures
from babn_jax.uncertainty.sampler import join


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
        self.use_calibration(calibration)

    def predict(self, images: Images, num_samples: int | None = None, seed: int = 0) -> Prediction:
        """Classify pictures, with dropout on and the run's temperatures.

        Args:
            images: A uint8 array (N, H, W, C) of any height and width, or a list of paths.
            num_samples: T. By default it is the run's.
            seed: Seeds the masks. A picture's answer does not depend on the other pictures.
        """
        pictures = self.as_pictures(images)
        batches = self.batches(pictures, self.predictor(self.count_samples(num_samples)).sampler)
        return join([self.answer(batch, num_samples, seed) for batch in batches])

    def answer(self, fitted: Fitted, num_samples: int | None = None, seed: int = 0) -> Prediction:
        predictor = self.predictor(self.count_samples(num_samples))
        return self.over_pictures(predictor(fitted.pixels, seed, self.temperature), fitted.boxes)

    def predict_without_dropout(self, images: Inputs) -> Prediction:
        """Make one uncalibrated pass, as an ABN that is not Bayesian does."""
        predictor = self.predictor(None)
        batches = self.batches(images, predictor.sampler)
        return join(
            [self.over_pictures(predictor(x, 0, UNCALIBRATED), boxes) for x, boxes in batches]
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
        self._predictors[num_samples].use(self.variables)
        return self._predictors[num_samples]

    def predict_at_each(
        self,
        images: Inputs,
        temperatures: Sequence[Temperatures],
        title: str,
        num_samples: int | None = None,
    ) -> list[Prediction]:
        """Sample once, showing the progress, and answer at each of the temperatures."""
        predictor, parts, done = self.predictor(self.count_samples(num_samples)), [], 0
        with progress(title, len(images)) as show:
            for pixels, boxes in self.batches(images, predictor.sampler):
                answers = predictor.at_each(pixels, 0, temperatures)
                parts.append([self.over_pictures(each, boxes) for each in answers])
                show(done := done + len(pixels))
        return join(parts)
