"""Accuracy and calibration of probabilities (N, K) against labels (N,)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Reliability(NamedTuple):
    """One entry for each confidence bin that holds an example."""

    confidence: np.ndarray
    accuracy: np.ndarray
    share: np.ndarray


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def top_k(probs: ArrayLike, labels: ArrayLike, k: int = 1) -> float:
    """The share of labels among the k likeliest classes. Ties go to the lower class, as in argmax."""
    probs, labels = _checked(probs, labels)
    true = _of_label(probs, labels)[:, None]
    earlier = np.arange(probs.shape[1]) < labels[:, None]
    return float(np.mean(((probs > true) | ((probs == true) & earlier)).sum(axis=1) < k))


def confusion_matrix(guesses: ArrayLike, labels: ArrayLike, num_classes: int) -> np.ndarray:
    """Counts (K, K), with a row for each true class and a column for each guess."""
    cells = num_classes * np.asarray(labels, np.int64) + np.asarray(guesses)
    return np.bincount(cells, minlength=num_classes**2).reshape(num_classes, num_classes)


def balanced_accuracy(probs: ArrayLike, labels: ArrayLike) -> float:
    """The mean of the recalls of the classes that occur among the labels."""
    probs, labels = _checked(probs, labels)
    counts, hits = np.bincount(labels), np.bincount(labels, probs.argmax(axis=1) == labels)
    return float(np.mean(hits[counts > 0] / counts[counts > 0]))


def nll(probs: ArrayLike, labels: ArrayLike) -> float:
    """The mean negative log-likelihood. A probability of 0 counts as float32's smallest."""
    true = _of_label(*_checked(probs, labels))
    return float(-np.log(np.maximum(true, np.finfo(np.float32).tiny)).mean())


def brier(probs: ArrayLike, labels: ArrayLike) -> float:
    """The mean squared distance from the one-hot label, from 0 to 2."""
    probs, labels = _checked(probs, labels)
    return float(np.mean((probs**2).sum(axis=1) - 2 * _of_label(probs, labels) + 1))


def reliability(probs: ArrayLike, labels: ArrayLike, num_bins: int = 15) -> Reliability:
    """Mean confidence and accuracy in equal bins (low, high] of confidence."""
    probs, labels = _checked(probs, labels)
    confidence, correct = probs.max(axis=1), probs.argmax(axis=1) == labels
    bins = np.searchsorted(np.arange(1, num_bins) / num_bins, confidence)
    counts = np.bincount(bins)
    used = counts > 0
    sure, right = (np.bincount(bins, each)[used] / counts[used] for each in (confidence, correct))
    return Reliability(sure, right, counts[used] / len(labels))


def ece(probs: ArrayLike, labels: ArrayLike, num_bins: int = 15) -> float:
    """The expected calibration error.

    Examples:
        >>> round(ece([[0.95, 0.05], [1.0, 0.0]], [0, 1], num_bins=10), 3)
        0.475
    """
    bins = reliability(probs, labels, num_bins)
    return float(np.sum(bins.share * np.abs(bins.accuracy - bins.confidence)))


def paired_difference(correct: ArrayLike, baseline_correct: ArrayLike) -> Interval:
    """The gain in accuracy on the same examples, with Bonett and Price's 95% interval."""
    ours, theirs = np.asarray(correct, bool), np.asarray(baseline_correct, bool)
    count = len(ours) + 2
    won, lost = ((ours & ~theirs).sum() + 1) / count, ((theirs & ~ours).sum() + 1) / count
    margin = 1.959964 * np.sqrt((won + lost - (won - lost) ** 2) / count)
    low, high = np.clip([won - lost - margin, won - lost + margin], -1, 1)
    return Interval(float(ours.mean() - theirs.mean()), float(low), float(high))


def mean_interval(values: ArrayLike) -> Interval:
    """The mean of two or more independent values, with Student's 95% interval."""
    from scipy.special import stdtrit

    values = np.asarray(values, np.float64)
    mean, margin = (
        values.mean(),
        stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5,
    )
    return Interval(float(mean), float(mean - margin), float(mean + margin))


def _checked(probs: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    probs, labels = np.asarray(probs, np.float64), np.asarray(labels)
    if probs.ndim != 2 or labels.shape != probs.shape[:1] or not len(labels):
        raise ValueError(
            f"expected probs (N, K) and labels (N,), got {probs.shape} and {labels.shape}"
        )
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= probs.shape[1]:
        raise ValueError(f"labels must be whole numbers from 0 to {probs.shape[1] - 1}")
    return probs, labels


def _of_label(probs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return probs[np.arange(len(labels)), labels]
