"""Testing a share, such as the wrong answers among the accepted ones, on groups of any sizes.

This is Gaffke's test for a bounded mean (2005; Learned-Miller and Thomas, arXiv 1905.06208). It adds
one group that is as bad as a group can be, gives all groups random exponential weights, and asks
how often the share then exceeds its limit. For single examples it equals the exact binomial test.
"""

import bisect
from typing import NamedTuple, Self

import numpy as np

_STEPS = 1000  # a limit is a whole number of these parts


class Tally(NamedTuple):
    """The kinds of group that were seen."""

    hits: np.ndarray
    trials: np.ndarray
    weights: np.ndarray  # under 1 for a group that is larger than `group_size`
    counts: np.ndarray  # how many groups are of each kind
    group_size: int

    @classmethod
    def of(cls, hits: np.ndarray, trials: np.ndarray, groups: np.ndarray, group_size: int) -> Self:
        """All three arrays are by example. The hits are among the trials."""
        _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        hit, tried = (np.bincount(numbers, each).astype(int) for each in (hits, trials))
        shape = (sizes.max(initial=0) + 1,) * 3
        kinds, counts = np.unique(
            np.ravel_multi_index((hit, tried, sizes), shape)[tried > 0], return_counts=True
        )
        hit, tried, sizes = np.unravel_index(kinds, shape)
        return cls(hit, tried, np.minimum(1, group_size / sizes), counts, group_size)

    def p_value(self, limit: float) -> float:
        """Small where the true share is under `limit`. A larger group counts as `group_size` examples.

        Its hits are still counted in full, which only makes the test stricter.

        >>> right = Tally.of(np.zeros(59), np.ones(59), np.arange(59), group_size=1)
        >>> round(right.p_value(0.05), 6), round(0.95**59, 6)
        (0.048495, 0.048495)
        """
        excess = self.hits - limit * self.trials
        excess = np.maximum(excess, self.weights * excess)
        return _chance_of_positive_sum(
            np.append(excess, (1 - limit) * self.group_size), np.append(self.counts, 1)
        )

    def upper_limit(self, level: float) -> float:
        """The least limit, in tenths of a per cent, whose p-value is at most `level`."""
        steps = range(1, _STEPS)
        found = bisect.bisect_left(steps, True, key=lambda n: self.p_value(n / _STEPS) <= level)
        return (found + 1) / _STEPS


def _chance_of_positive_sum(values: np.ndarray, counts: np.ndarray) -> float:
    """For a sum of each value times `count` independent exponentials; 1 if its mean is positive.

    The moment-generating function is inverted along a line through its saddle point, where the
    integrand is smooth.
    """
    if values @ counts >= 0:
        return 1.0

    def log_integrand(s: np.ndarray) -> np.ndarray:
        return -np.log1p(-np.outer(s, values)) @ counts - np.log(s)

    tried = 1 / (1 + np.geomspace(1e-4, 1e5, 80)) / values.max()
    saddle = tried[np.argmin(log_integrand(tried))]
    width = (np.square(values / (1 - saddle * values)) @ counts + saddle**-2) ** -0.5
    u, step = np.linspace(0, 12, 1201, retstep=True)  # the other half is its mirror image
    heights = np.exp(log_integrand(saddle + 1j * width * np.sinh(u))).real * np.cosh(u)
    return float((heights.sum() - heights[0] / 2) * width * step / np.pi)
