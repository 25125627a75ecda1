"""Timing a call whose work may still be under way on a device when it returns."""

import time
from collections.abc import Callable

import jax


def best_seconds(call: Callable[[], object], budget: float = 1.0) -> float:
    """The shortest of at least two calls. The first may compile, so it is outside the budget."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < budget:
        began = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - began)
    return min(times)
