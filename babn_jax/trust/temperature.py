"""Temperature scaling of Monte Carlo samples."""

from collections.abc import Callable

import numpy as np

from babn_jax.uncertainty.branches import Rule
from babn_jax.uncertainty.prediction import Temperatures

_RANGE = (0.05, 20.0)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Find the divisor of logits (T, N, K) that gives their mean prediction the least NLL."""
    return _minimise(
        lambda divisor: _log_loss(_mean_probs(logits, divisor), labels, labels), _RANGE
    )


def fit_branch_temperatures(
    attention: np.ndarray, perception: np.ndarray, labels: np.ndarray, rule: Rule
) -> Temperatures:
    """Fit each branch, so that their entropies can be compared, and then one factor on both.

    The factor is needed because the surer of two calibrated branches is too sure on average, and
    their mean is not sure enough.
    """
    first, second = fit_temperature(attention, labels), fit_temperature(perception, labels)

    def answer(factor: float) -> np.ndarray:
        branches = _mean_probs(attention, factor * first), _mean_probs(perception, factor * second)
        return np.asarray(rule(*branches).probs)

    factor = _fit_factor(answer, labels)
    return Temperatures(factor * first, factor * second)


def fit_backbone_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Fit a model with one branch in the same two steps, so that it compares with an ABN."""
    first = fit_temperature(logits, labels)
    return first * _fit_factor(lambda factor: _mean_probs(logits, factor * first), labels)


def _fit_factor(answer: Callable[[float], np.ndarray], labels: np.ndarray) -> float:
    """Fit how often the likeliest class is right. A fit of the whole NLL leaves it too sure."""

    def loss(factor: float) -> float:
        probs = answer(factor)
        return _log_loss(probs, probs.argmax(axis=-1), labels)

    return _minimise(loss, (0.5, 2.0))


def _mean_probs(logits: np.ndarray, temperature: float) -> np.ndarray:
    from scipy.special import softmax

    return softmax(logits / np.float32(temperature), axis=-1).mean(axis=0)


def _log_loss(probs: np.ndarray, guesses: np.ndarray, labels: np.ndarray) -> float:
    """Score the probability of each guess as a forecast of whether it is the label.

    As in Platt scaling, the outcomes are softened by one part in N + 2. A set with no errors then
    gives a moderate temperature, and not certainty.
    """
    rows, doubt = np.arange(len(labels)), 1 / (len(labels) + 2)
    right = np.where(guesses == labels, 1 - doubt, doubt)
    probs = np.maximum(np.asarray(probs, np.float64), 1e-38)
    guessed = probs[rows, guesses]
    probs[rows, guesses] = 0
    return -(right * np.log(guessed) + (1 - right) * np.log(probs.sum(axis=-1))).mean()


def _minimise(loss: Callable[[float], float], limits: tuple[float, float]) -> float:
    from scipy.optimize import minimize_scalar

    best = minimize_scalar(
        lambda log: loss(np.exp(log)),
        bounds=np.log(limits),
        method="bounded",
        options={"xatol": 1e-3},
    )
    return float(np.exp(best.x))
