"""Accept or review: the gates, and the error bound that certifies them together."""

from typing import NamedTuple

import numpy as np

from babn_jax.errors import BabnError
from babn_jax.trust.error_bound import Bound, certify, fewest_examples
from babn_jax.trust.familiarity import Familiarity
from babn_jax.uncertainty.prediction import Prediction

UNFAMILIAR, DISAGREE, AMBIGUOUS, NO_BOUND = (
    "unfamiliar",
    "branches disagree",
    "ambiguous",
    "no error bound",
)


class ClassCounts(NamedTuple):
    """Held-out images, by their true class."""

    held_out: np.ndarray
    accepted: np.ndarray
    missed: np.ndarray  # accepted under a wrong label


class Gates:
    """Reads the arrays that `calibrate` stored. An uncalibrated run has none, and reviews everything."""

    def __init__(self, calibration: dict[str, np.ndarray]) -> None:
        self.stored = calibration

    def distance(self, prediction: Prediction) -> np.ndarray | None:
        """How unlike the training images each image is, or None for imported weights."""
        if "feature_mean" not in self.stored:
            return None
        familiarity = Familiarity(self.stored["feature_mean"], self.stored["feature_whitening"])
        return familiarity.distance(prediction.features)

    def unfamiliar(self, prediction: Prediction) -> np.ndarray:
        distance = self.distance(prediction)
        if distance is None or "max_distance" not in self.stored:
            return np.zeros(len(prediction.label), bool)
        return ~(distance <= self.stored["max_distance"])  # NaN is unfamiliar too

    def scores(self, prediction: Prediction) -> np.ndarray:
        """The doubt that the bound's threshold applies to; infinite where a gate rejects."""
        shut = self.unfamiliar(prediction) | prediction.branches_disagree
        return np.where(shut, np.inf, 1 - prediction.confidence.astype(np.float64))

    def bound(self, max_error: float) -> Bound:
        if not 0 < max_error < 1:
            raise BabnError(
                f"The maximum error is a fraction between 0 and 1, such as 0.05, not {max_error}."
            )
        if "held_out_scores" not in self.stored:
            return Bound(max_error, None, 0, 0, 0, fewest_examples(max_error))
        wrong = self.stored["held_out_guesses"] != self.stored["held_out_labels"]
        return certify(
            self.stored["reference_scores"], self.stored["held_out_scores"], wrong, max_error
        )

    def reasons(self, prediction: Prediction, bound: Bound) -> np.ndarray:
        """Why each image goes to review; "" where it is accepted."""
        gates = [self.unfamiliar(prediction), prediction.branches_disagree]
        if bound.threshold is None:
            return np.select(gates, [UNFAMILIAR, DISAGREE], NO_BOUND)
        ambiguous = ~(self.scores(prediction) <= bound.threshold)
        return np.select([*gates, ambiguous], [UNFAMILIAR, DISAGREE, AMBIGUOUS], "")

    def by_class(self, bound: Bound, num_classes: int) -> ClassCounts:
        labels = self.stored["held_out_labels"]
        accepted = self.stored["held_out_scores"] <= bound.threshold
        missed = accepted & (self.stored["held_out_guesses"] != labels)
        parts = labels, labels[accepted], labels[missed]
        return ClassCounts(*(np.bincount(part, minlength=num_classes) for part in parts))


def describe_bound(bound: Bound, certification_share: float) -> str:
    percent = f"{bound.max_error * 100:g}%"
    if bound.threshold is not None:
        return (
            f"With 95% confidence, at most {percent} of accepted images are wrong, for images like the "
            f"held-out ones. About {bound.accepted / bound.held_out:.0%} will be accepted "
            f"({bound.accepted} of {bound.held_out} held out, {bound.errors} of them wrong)."
        )
    refusal = f"An error of at most {percent} cannot be certified, so every image goes to review."
    if not certification_share:
        return f"{refusal} This run holds out no data for it: that takes at least {bound.needed} held-out images."
    if bound.needed is None:
        return f"{refusal} Too few held-out answers are both sure and right: the model needs more training data."
    return (
        f"{refusal} It would take about {bound.needed} independent held-out images in place of "
        f"{bound.held_out}, so about {round(bound.needed / certification_share, -1):,.0f} labelled images "
        "(or groups, where there are groups) in all, or a higher --max-error."
    )
