"""A trained classifier, as Python users meet it."""

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

import jax

from babn_jax.console import progress
from babn_jax.data.examples import Inputs
from babn_jax.data.pictures.fitting import Fitted
from babn_jax.models.abn import ABN, Variables
from babn_jax.models.contract import Arrays
from babn_jax.runs.folder import Settings
from babn_jax.tasks.classification.detail import Detail
from babn_jax.tasks.classification.predictor import Predictor
from babn_jax.tasks.pictures.given import Images, as_pictures
from babn_jax.tasks.pictures.members import is_ensemble, members_of, readout_of
from babn_jax.tasks.pictures.run import PictureRun, on_pictures
from babn_jax.tasks.pure import Answer, PureFunction
from babn_jax.trust.error_bound import Bound
from babn_jax.trust.gates import Gates
from babn_jax.uncertainty.evidence import Deferred, Evidence
from babn_jax.uncertainty.moments import summarise_samples
from babn_jax.uncertainty.prediction import (
    UNCALIBRATED,
    Answering,
    Prediction,
    Sampled,
    Temperatures,
    finisher,
    measurer,
)
from babn_jax.uncertainty.sampler import Sampler, join
from babn_jax.xla.switch import is_accelerator

_MAX_HELD_BYTES = 2**27
_OUTPUTS = "probs", "label", "confidence", "entropy", "aleatoric", "epistemic", "branch"
_NO_MAPS: dict[str, Any] = dict.fromkeys(("attention_map", "attention_std", "evidence"))


class Classifier(PictureRun[Prediction]):
    """What `load` returns for a run that names the class of a picture.

    Attributes:
        config: The settings that it was trained with.
        class_names: The classes, in the order of `probs`.
        model: The Linen module. With `variables` it is a pure function, for transforms of your own.
        variables: Its weights. Assign others, and `predict` and `forward` use those. An ensemble has
            those of each member under "members".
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
        self._predictors: dict[tuple[int | None, bool], Predictor] = {}
        self._detail = Detail(self.model, self.config.data)
        self.use_calibration(calibration)

    def predict(self, images: Images, num_samples: int | None = None, seed: int = 0) -> Prediction:
        """Classify pictures, with dropout on and the run's temperatures.

        Args:
            images: A uint8 array (N, H, W, C) of any height and width, or a list or a Series of
                paths, PIL images or arrays. A run on deep pictures also takes arrays like those.
            num_samples: T. By default it is the run's.
            seed: Seeds the masks. A picture's answer does not depend on the other pictures.
        """
        return self.answer_all(as_pictures(images, self.config.data), num_samples, seed)

    def answer_all(
        self, images: Inputs, num_samples: int | None = None, seed: int = 0
    ) -> Prediction:
        # A deferred map holds on to its pixels.
        parts, maps = [], []
        may_hold = len(images) * math.prod(self.config.data.input_shape) <= _MAX_HELD_BYTES
        for batch in self.batches(images, self.sampler(num_samples)):
            answers = self.answer(batch, num_samples, seed)
            maps.append(
                answers.evidence
                if may_hold
                else Evidence(answers.evidence_map, answers.evidence_std)
            )
            parts.append(answers._replace(evidence=cast(Evidence, None)))
        evidence = Deferred(lambda: join([Evidence(each.mean, each.std) for each in maps]))
        return join(parts)._replace(evidence=evidence)

    def answer(self, fitted: Fitted, num_samples: int | None = None, seed: int = 0) -> Prediction:
        count, boxes = self.count_samples(num_samples), fitted.boxes
        answers = self.predictor(count)(fitted.pixels, seed, self.temperature)
        answers = answers._replace(off_scale=fitted.off_scale)
        # The attention map of a cropped picture stays the crop's.
        if self.config.data.crop is None and answers.attention_map is not None:
            attention = on_pictures(
                Evidence._make([answers.attention_map, answers.attention_std]), boxes
            )
            answers = answers._replace(attention_map=attention.mean, attention_std=attention.std)
        if self.model.light_branches:
            return answers._replace(
                evidence=on_pictures(cast(Evidence, answers.evidence).finer(), boxes)
            )
        # The caller may change these before the evidence is read.
        kept = (
            jax.tree.map(lambda x: x, self.variables),
            fitted._replace(pixels=fitted.pixels.copy()),
            answers._replace(label=answers.label.copy()),
        )
        return answers._replace(
            evidence=Deferred(functools.partial(self._evidence, *kept, count, seed))
        )

    def predict_without_dropout(self, images: Inputs) -> Prediction:
        """Make one uncalibrated pass, as an ABN that is not Bayesian does. It keeps no maps."""
        (answers,) = self._predict(self.predictor(None), images, [UNCALIBRATED], "")
        return answers

    @property
    def notes(self) -> list[str]:
        """What a reader of this run's answers should know."""
        notes = list(self.settings.notes)
        if is_ensemble(self.variables):
            return [*notes, f"This is an ensemble of {len(members_of(self.variables))} runs."]
        # At a rate of 0, a user's backbone may still have dropout of its own.
        if not self.config.model.dropout_rate and not (
            self.settings.own_backbone and self.sampler().has_dropout
        ):
            notes.append(
                "This model has no dropout, so its samples are all alike and epistemic is 0."
            )
        return notes

    def bound(self, max_error: float | None = None, max_miss: float | None = None) -> Bound:
        """Certify the run's own bounds, or those given. `gates.reasons` takes the result.

        Args:
            max_error: The largest share of accepted answers that may be wrong.
            max_miss: For a run with a good class, the largest share of defects that may pass as good.
        """
        own = self.config.predict
        return self.gates.bound(
            own.max_error if max_error is None else max_error,
            own.max_miss if max_miss is None else max_miss,
        )

    def as_function(
        self, max_error: float | None = None, max_miss: float | None = None
    ) -> PureFunction:
        """Return the whole predictor as a pure function, for `jax.jit`, `jax.vmap` and `jax.export`.

        It takes uint8 pictures (..., H, W, 3) at the model's size, and returns a dict with the outputs of an
        exported file. The arguments are those of `bound`.
        """
        bound, rule = self.bound(max_error, max_miss), self.config.predict.rule

        def answer(variables: Variables, pixels: jax.Array, samples: Sampled) -> Answer:
            measure = measurer(
                [self.temperature],
                readout_of(self.model, variables),
                Answering(rule, self.model.good),
            )
            (found,) = summarise_samples(samples, measure, finisher(rule))
            maps, reason = found.evidence.finer(), self.gates.reason_numbers(found, bound)
            if not self.model.light_branches:
                maps = maps.sharpened(
                    self._detail.weights(variables, pixels, found.label, maps.mean.shape[1:])
                )
            decision = {"doubt": self.gates.doubt(found), "reason": reason, "accept": reason == 0}
            outputs: dict[str, Any] = {name: getattr(found, name) for name in _OUTPUTS}
            return outputs | decision | {"evidence_map": maps.mean, "evidence_std": maps.std}

        return self._as_function(answer)

    def use_calibration(self, calibration: Arrays) -> None:
        self.temperature = Temperatures(*map(float, calibration.get("temperature", ())))
        self.gates = Gates(calibration, self.model.good)

    def sampler(self, num_samples: int | None = None) -> Sampler[Sampled]:
        return self.predictor(self.count_samples(num_samples)).sampler

    def predictor(self, num_samples: int | None, with_evidence: bool = False) -> Predictor:
        """The compiled predictor for T samples, or with `None` for one pass with dropout off.

        A convolutional network's evidence would slow its sampling by an eighth, so it is left out
        unless it is asked for. On an accelerator, compiling it a second time would cost more.
        """
        is_cheap = self.model.light_branches or is_accelerator(jax.default_backend())
        kind = num_samples, with_evidence or is_cheap
        if kind not in self._predictors:
            self._predictors[kind] = Predictor(self.model, self.variables, self.config, *kind)
        self._predictors[kind].use(self.variables)
        return self._predictors[kind]

    def predict_at_each(
        self,
        images: Inputs,
        temperatures: Sequence[Temperatures],
        title: str,
        num_samples: int | None = None,
    ) -> list[Prediction]:
        """Sample once, and answer at each of the temperatures, with no maps. A title shows the progress."""
        predictor = self.predictor(self.count_samples(num_samples))
        return self._predict(predictor, images, temperatures, title)

    def _predict(
        self, predictor: Predictor, images: Inputs, temperatures: Sequence[Temperatures], title: str
    ) -> list[Prediction]:
        parts, done = [], 0
        with progress(title, len(images), shown=bool(title)) as show:
            for pixels, _, off_scale in self.batches(images, predictor.sampler):
                parts.append(
                    [
                        each._replace(**_NO_MAPS, off_scale=off_scale)
                        for each in predictor.at_each(pixels, 0, temperatures)
                    ]
                )
                show(done := done + len(pixels))
        return join(parts)

    def _evidence(
        self, variables: Variables, fitted: Fitted, answers: Prediction, count: int, seed: int
    ) -> Evidence:
        """Sharpen a convolutional network's evidence. If it was left out, draw the samples again."""
        if answers.evidence.mean is None:
            predictor = self.predictor(count, with_evidence=True)
            predictor.use(variables)
            answers = predictor(fitted.pixels, seed, self.temperature)
        finer = cast(Evidence, answers.evidence).finer()
        weights = self._detail(variables, fitted.pixels, answers.label, finer.mean.shape[1:])
        return on_pictures(finer.sharpened(weights), fitted.boxes)
