"""Temperature scaling of Monte Carlo samples."""

from collections.abc import Callable

import numpy as np

from babn_jax.maths.branches import Rule

_RANGE = (0.05, 20.0)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Find the divisor of logits (T, N, K) that gives their mean prediction the least NLL."""
    return _least_nll(lambda temperature: _mean_probs(logits, temperature), labels)


def fit_branch_temperatures(
    attention: np.ndarray, perception: np.ndarray, labels: np.ndarray, rule: Rule
) -> tuple[float, float]:
    """Fit each branch, so that the rule compares like with like, then one factor on both.

    The surer of two calibrated branches is too sure, and their mean not sure enough.
    """
    first, second = fit_temperature(attention, labels), fit_temperature(perception, labels)

    def answer(factor: float) -> np.ndarray:
        branches = _mean_probs(attention, factor * first), _mean_probs(perception, factor * second)
        return np.asarray(rule(*branches).probs)

    factor = _least_nll(answer, labels, (0.5, 2.0))
    return factor * first, factor * second


def _mean_probs(logits: np.ndarray, temperature: float) -> np.ndarray:
    from scipy.special import softmax

    return softmax(logits / np.float32(temperature), axis=-1).mean(axis=0)


def _least_nll(
    probs_at: Callable[[float], np.ndarray],
    labels: np.ndarray,
    limits: tuple[float, float] = _RANGE,
) -> float:
    """As in Platt scaling, the labels are softened by one part in N + 2.

    A set with no errors then gives a moderate temperature, and not certainty.
    """
    from scipy.optimize import minimize_scalar

    rows, doubt = np.arange(len(labels)), 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        probs = np.maximum(np.asarray(probs_at(np.exp(log_temperature)), np.float64), 1e-38)
        true = probs[rows, labels]
        probs[rows, labels] = 0
        return -((1 - doubt) * np.log(true) + doubt * np.log(probs.sum(axis=-1))).mean()

    best = minimize_scalar(loss, bounds=np.log(limits), method="bounded", options={"xatol": 1e-3})
    return float(np.exp(best.x))
