"""Scores of a regressor, in the target's own units."""

import numpy as np
from numpy.typing import ArrayLike


def rmse(means: ArrayLike, targets: ArrayLike) -> float:
    """The root mean square error."""
    return float(np.sqrt(np.mean((np.asarray(means, np.float64) - np.asarray(targets)) ** 2)))


def mixture_nll(means: ArrayLike, variances: ArrayLike, targets: ArrayLike) -> float:
    """The negative log-likelihood of targets (N,) under an equal mixture of Gaussians (T, N)."""
    means, variances = np.asarray(means, np.float64), np.asarray(variances, np.float64)
    log_densities = -0.5 * (
        np.log(2 * np.pi * variances) + (np.asarray(targets) - means) ** 2 / variances
    )
    return float(np.log(len(means)) - np.logaddexp.reduce(log_densities, axis=0).mean())


def interval_coverage(lower: ArrayLike, upper: ArrayLike, targets: ArrayLike) -> float:
    """The share of the targets that lie within their interval, its ends included."""
    targets = np.asarray(targets)
    return float(np.mean((np.asarray(lower) <= targets) & (targets <= np.asarray(upper))))
