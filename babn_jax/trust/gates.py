"""Accept or review: the gates, and the error bound that certifies them together."""

import functools
from typing import NamedTuple

import numpy as np

from babn_jax.errors import BabnError
from babn_jax.trust.error_bound import Ask, Bound, Certifier
from babn_jax.trust.familiarity import Familiarity, nearest_distance
from babn_jax.trust.held_out import HeldOut, read_held_out
from babn_jax.uncertainty.arrays import library, precise
from babn_jax.uncertainty.prediction import Prediction

UNFAMILIAR, DISAGREE, AMBIGUOUS, NO_BOUND = (
    "unfamiliar",
    "branches disagree",
    "ambiguous",
    "no error bound",
)
OFF_SCALE = "off scale"
REASONS = ("", OFF_SCALE, UNFAMILIAR, DISAGREE, AMBIGUOUS, NO_BOUND)
_NOVELTY_POWER = 4


class ClassCounts(NamedTuple):
    """Held-out images, by their true class."""

    held_out: np.ndarray
    accepted: np.ndarray
    missed: np.ndarray  # accepted under a wrong label


class Gates:
    """Reads the arrays that `calibrate` stored. An uncalibrated run has none, and reviews everything."""

    def __init__(self, calibration: dict[str, np.ndarray], good: int | None = None) -> None:
        self.stored, self.good = calibration, good
        self.group_size = int(calibration.get("group_size", 1))

    @functools.cached_property
    def held_out(self) -> HeldOut:
        return read_held_out(self.stored)

    def distance(self, prediction: Prediction) -> np.ndarray:
        """How unlike the training images each image is, or NaN for imported weights."""
        if "feature_mean" not in self.stored:
            return np.full(len(prediction.label), np.nan)
        familiarity = Familiarity(self.stored["feature_mean"], self.stored["feature_whitening"])
        return familiarity.distance(prediction.features)

    def class_distance(self, prediction: Prediction) -> np.ndarray:
        """To the nearest class mean. Among many classes, it finds blank frames that `distance` misses."""
        return nearest_distance(self.stored["class_means"], prediction.last_features)

    def relative_distance(self, prediction: Prediction) -> np.ndarray:
        """The larger of those two, each as a share of its limit."""
        far = self.distance(prediction) / np.maximum(self.stored.get("max_distance", np.nan), 1e-30)
        if "max_class_distance" not in self.stored:
            return far
        from_classes = self.class_distance(prediction) / self.stored["max_class_distance"]
        return library(from_classes).maximum(far, from_classes)

    def signs_of_a_new_class(self, prediction: Prediction) -> np.ndarray:
        """(N, 2): the distance to the nearest training image, and the entropy."""
        nearest = nearest_distance(self.stored["known_features"], prediction.last_features)
        return library(nearest).stack([nearest, precise(prediction.entropy)], axis=1)

    def strangeness(self, prediction: Prediction) -> np.ndarray:
        """Above 1, an image is unfamiliar. Without a calibration part it is NaN.

        Among images that are taken alike, new classes have little more `relative_distance`, so it
        counts only beyond 1. Before format 3, a run had no other score.
        """
        far = self.relative_distance(prediction)
        if "new_class_weights" not in self.stored:
            return far
        weights = self.stored["new_class_weights"][None]
        new = (self.signs_of_a_new_class(prediction) * weights).sum(axis=1)
        xp = library(new)
        return xp.where(far <= 1, new, xp.maximum(far, new))

    def unfamiliar(self, prediction: Prediction) -> np.ndarray:
        if "max_distance" not in self.stored:
            return np.zeros(len(prediction.label), bool)
        return ~(self.strangeness(prediction) <= 1)  # NaN is unfamiliar too

    def doubt(self, prediction: Prediction) -> np.ndarray:
        """From 0 to 1: one minus the confidence, unless the model judges patches.

        Its attention branch is surest of a large defect, right or wrong, so the other one is asked.
        The odds against the usual class rise with the picture's most novel patch, which may be a
        defect of a kind that training never showed.
        """
        if "usual_novelty" not in self.stored or prediction.novelty is None:
            return 1 - precise(prediction.confidence)
        xp, probs = library(prediction.probs), precise(prediction.perception_probs)
        sure = xp.take_along_axis(probs, prediction.label[:, None], 1)[:, 0].clip(0, 1)
        novel = (precise(prediction.novelty) / self.stored["usual_novelty"]) ** _NOVELTY_POWER
        against = (1 - sure) * xp.where(prediction.label == self.stored["usual_class"], novel, 1)
        return against / (against + sure)

    def scores(self, prediction: Prediction) -> np.ndarray:
        """The doubt that the bound's threshold applies to; infinite where a gate rejects."""
        shut = np.any(list(self._shut(prediction).values()), axis=0)
        return np.where(shut, np.inf, self.doubt(prediction))

    def as_held_out(self, prediction: Prediction) -> HeldOut:
        """Each picture is its own group, and its label is taken to be the guess."""
        count = len(prediction.label)
        return HeldOut(
            scores=self.scores(prediction),
            labels=prediction.label,
            guesses=prediction.label,
            true_probs=prediction.confidence,
            distances=self.distance(prediction),
            groups=np.arange(count),
            models=np.zeros(count, int),
        )

    def bound(self, max_error: float, max_miss: float | None = None) -> Bound:
        """Certify a threshold, or say why none can be."""
        for name, share in (("error", max_error), ("share of missed defects", max_miss)):
            if share is not None and not 0 < share < 1:
                raise BabnError(
                    f"The maximum {name} is a fraction between 0 and 1, such as 0.05, not {share}."
                )
        if max_miss is not None and self.good is None:
            raise BabnError("--max-miss needs a run that is trained with --good CLASS.")
        return self._certifier(Ask(max_error, max_miss))

    def reasons(self, prediction: Prediction, bound: Bound) -> np.ndarray:
        """Why each image goes to review; "" where it is accepted."""
        return np.array(REASONS)[self.reason_numbers(prediction, bound)]

    def reason_numbers(self, prediction: Prediction, bound: Bound) -> np.ndarray:
        """Places in `REASONS`. The first gate that is shut gives the reason."""
        xp = library(prediction.probs)
        if bound.threshold is None:
            numbers = xp.full(len(prediction.label), REASONS.index(NO_BOUND))
        else:
            numbers = xp.where(
                self.doubt(prediction) <= bound.threshold, 0, REASONS.index(AMBIGUOUS)
            )
        for reason, is_shut in reversed(self._shut(prediction).items()):
            numbers = xp.where(is_shut, REASONS.index(reason), numbers)
        return numbers

    def _shut(self, prediction: Prediction) -> dict[str, np.ndarray]:
        shut = {UNFAMILIAR: self.unfamiliar(prediction), DISAGREE: prediction.branches_disagree}
        return shut if prediction.off_scale is None else {OFF_SCALE: prediction.off_scale, **shut}

    def by_class(self, bound: Bound, num_classes: int) -> ClassCounts:
        labels, accepted = self.held_out.labels, self.held_out.scores <= bound.threshold
        missed = accepted & (self.held_out.guesses != labels)
        parts = labels, labels[accepted], labels[missed]
        return ClassCounts(*(np.bincount(part, minlength=num_classes) for part in parts))

    @functools.cached_property
    def _certifier(self) -> Certifier:
        reference = self.stored.get("reference_scores", self.held_out.scores)
        return Certifier(self.held_out, reference, self.group_size, self.good)
