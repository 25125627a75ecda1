"""Intervals for the difference of a score that is not a mean, between two models on the same examples."""

from collections.abc import Callable

import numpy as np

from babn_jax.metrics.classification import Interval

_RESAMPLES = 400


def bootstrap_interval(difference: Callable[..., float], *counts: int) -> Interval:
    """`difference` takes row numbers for each set of examples. The 95% interval is a normal one."""
    random, value = np.random.default_rng(0), difference(*map(np.arange, counts))
    again = [difference(*(random.integers(n, size=n) for n in counts)) for _ in range(_RESAMPLES)]
    margin = 1.959964 * float(np.std(again, ddof=1))
    return Interval(value, value - margin, value + margin)
