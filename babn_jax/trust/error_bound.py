"""A threshold under which the error among accepted examples is bounded, with 95% confidence.

Candidate thresholds come from other data than the data that certifies them. Each is put to an
exact binomial test, from strict to loose. The 5% chance of a false promise is shared equally
among the tests, and a test that passes hands its share on (Wiens's fallback procedure).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

FALSE_PROMISE = 0.05
_MAX_CANDIDATES = 10


class Bound(NamedTuple):
    max_error: float
    threshold: float | None  # accept at or below this; None where no bound can be certified
    held_out: int  # examples that were there to certify with
    accepted: int
    errors: int
    needed: int | None  # where it fails: about how many examples would do, if any number would


def certify(
    reference_scores: np.ndarray, scores: np.ndarray, wrong: np.ndarray, max_error: float
) -> Bound:
    """Find the loosest certifiable threshold on an uncertainty score.

    Args:
        reference_scores: Scores of other examples, which place the candidate thresholds.
        scores: Scores of independent examples that nothing was fitted on. An example that
            another gate has rejected has an infinite score, here and in the reference.
        wrong: Whether each of those was misclassified.
    """
    candidates = _candidates(reference_scores, len(scores), max_error)
    passed, level = None, 0.0
    for threshold in candidates:
        level += FALSE_PROMISE / len(candidates)
        accepted, errors = int((scores <= threshold).sum()), int(wrong[scores <= threshold].sum())
        if accepted and bdtr(errors, accepted, max_error) <= level:
            passed = Bound(max_error, float(threshold), len(scores), accepted, errors, None)
        else:
            level = 0.0
    return passed or Bound(max_error, None, len(scores), 0, 0, _needed(scores, wrong, max_error))


def fewest_examples(max_error: float, level: float = FALSE_PROMISE) -> int:
    """How many accepted examples certify `max_error` when none is wrong.

    >>> fewest_examples(0.05), fewest_examples(0.1)
    (59, 29)
    """
    return math.ceil(math.log(level) / math.log1p(-max_error))


def _candidates(reference: np.ndarray, count: int, max_error: float) -> np.ndarray:
    open_scores = reference[np.isfinite(reference)]
    expected = count * len(open_scores) / max(1, len(reference))
    if not expected:
        return np.array([])
    # More tests leave each a smaller share, which a small sample cannot afford.
    number = int(np.clip(2 * expected // fewest_examples(max_error) - 2, 1, _MAX_CANDIDATES))
    strictest = np.clip(
        1.15 * fewest_examples(max_error, FALSE_PROMISE / number) / expected, 0.1, 1
    )
    shares = np.linspace(strictest, 1, number)
    loosest = np.finfo(np.float64).max
    return np.unique(np.where(shares < 1, np.quantile(open_scores, shares), loosest))


def _needed(scores: np.ndarray, wrong: np.ndarray, max_error: float) -> int | None:
    """Scale the sample up, errors and all, until some threshold that accepts a quarter passes."""
    if not len(scores):
        return fewest_examples(max_error)
    open_rows = np.argsort(scores)[: np.isfinite(scores).sum()]
    accepted, errors = np.arange(1, len(open_rows) + 1), np.cumsum(wrong[open_rows])
    useful = accepted >= len(scores) / 4
    for growth in np.geomspace(1.25, 1e6, 100):
        counts = np.ceil(accepted * growth).astype(int)
        chances = bdtr(np.floor(errors * growth), counts, max_error)
        if (chances[useful] <= FALSE_PROMISE / 5).any():
            return math.ceil(len(scores) * growth)
    return None
