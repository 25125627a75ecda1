"""How well an uncertainty ranks errors and unfamiliar inputs. Row order never matters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class RiskCoverage(NamedTuple):
    """One point for each distinct threshold; an example is accepted at or below it."""

    threshold: np.ndarray
    coverage: np.ndarray
    risk: np.ndarray


def risk_coverage(uncertainty: ArrayLike, correct: ArrayLike) -> RiskCoverage:
    """The share that each threshold accepts, and the error among those."""
    thresholds, accepted, errors = _cumulative(uncertainty, correct)
    return RiskCoverage(thresholds, accepted / accepted[-1], errors / accepted)


def aurc(uncertainty: ArrayLike, correct: ArrayLike) -> float:
    """The mean of the risks at coverage 1/N, ..., 1. Within a tie, errors are spread evenly.

    Examples:
        >>> aurc([1, 1, 1, 1], [True, True, False, False])
        0.5
    """
    errors = _expected_errors(uncertainty, correct)
    return float(np.mean(errors / np.arange(1, len(errors) + 1)))


def augrc(uncertainty: ArrayLike, correct: ArrayLike) -> float:
    """The area under the share of all examples that are accepted and wrong (Traub et al., 2024)."""
    errors = _expected_errors(uncertainty, correct)
    return float(np.trapezoid(np.append(0, errors)) / len(errors) ** 2)


def coverage_at_risk(uncertainty: ArrayLike, correct: ArrayLike, risk: float) -> float:
    """The largest share that a threshold accepts with at most this error. It is not a guarantee."""
    curve = risk_coverage(uncertainty, correct)
    return float(curve.coverage[curve.risk <= risk].max(initial=0))


def auroc(familiar: ArrayLike, unfamiliar: ArrayLike) -> float:
    """The chance that an unfamiliar input scores higher than a familiar one; ties count half."""
    ordered, unfamiliar = np.sort(familiar), np.asarray(unfamiliar)
    below = np.searchsorted(ordered, unfamiliar, "left") + np.searchsorted(
        ordered, unfamiliar, "right"
    )
    return float(below.mean() / (2 * len(ordered)))


def fpr_at_tpr(familiar: ArrayLike, unfamiliar: ArrayLike, tpr: float = 0.95) -> float:
    """The share of unfamiliar inputs that pass a threshold which keeps `tpr` of the familiar."""
    threshold = np.quantile(np.asarray(familiar, float), tpr, method="inverted_cdf")
    return float(np.mean(np.asarray(unfamiliar) <= threshold))


def _cumulative(uncertainty: ArrayLike, correct: ArrayLike) -> tuple[np.ndarray, ...]:
    uncertainty, correct = np.asarray(uncertainty, np.float64), np.asarray(correct, bool)
    if uncertainty.ndim != 1 or uncertainty.shape != correct.shape or not len(correct):
        raise ValueError(f"expected two arrays (N,), got {uncertainty.shape} and {correct.shape}")
    if np.isnan(uncertainty).any():
        raise ValueError("the uncertainty holds NaN")
    thresholds, tie, counts = np.unique(uncertainty, return_inverse=True, return_counts=True)
    return thresholds, np.cumsum(counts), np.cumsum(np.bincount(tie, ~correct))


def _expected_errors(uncertainty: ArrayLike, correct: ArrayLike) -> np.ndarray:
    """The errors among the 1, 2, ..., N surest examples, averaged over the orders of ties."""
    _, accepted, errors = _cumulative(uncertainty, correct)
    return np.interp(np.arange(1, accepted[-1] + 1), np.append(0, accepted), np.append(0, errors))
