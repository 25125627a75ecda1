"""How far an input's features lie from those of the training data.

Dropout barely notices a blank frame or another camera. The Mahalanobis distance does. It misses
a new class that is photographed in the same way, which the distance to the nearest example finds.
"""

from typing import NamedTuple

import numpy as np

from babn_jax.uncertainty.arrays import library, precise

_ROWS_AT_ONCE = 1024


class Familiarity(NamedTuple):
    mean: np.ndarray  # (D,)
    whitening: np.ndarray  # (D, D)

    def distance(self, features: np.ndarray) -> np.ndarray:
        """The root mean square of the whitened features (N, D): about 1 for a familiar input."""
        # einsum, not BLAS: its result for a row does not depend on the other rows.
        white = library(features).einsum("nd,de->ne", precise(features) - self.mean, self.whitening)
        return (white**2).mean(axis=1) ** 0.5


def nearest_distance(known: np.ndarray, features: np.ndarray) -> np.ndarray:
    """One minus the cosine of each row of `features` with the most similar row of `known`.

    >>> nearest_distance(np.array([[2.0, 0], [0, -1]]), np.array([[3.0, 4]])).round(3).tolist()
    [0.4]
    """
    known, features = (_unit(precise(each)) for each in (known, features))
    starts = range(0, max(1, len(features)), _ROWS_AT_ONCE)
    cosines = [(features[start : start + _ROWS_AT_ONCE] @ known.T).max(axis=1) for start in starts]
    return 1 - library(features).concatenate(cosines)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / ((rows**2).sum(axis=1, keepdims=True) + 1e-20) ** 0.5


def class_means(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.stack([features[labels == label].mean(axis=0) for label in np.unique(labels)])


def fit_familiarity(features: np.ndarray) -> Familiarity:
    from sklearn.covariance import oas

    features = features.astype(np.float64)
    scale = features.std(axis=0) + 1e-3 * features.std() + 1e-12
    variances, axes = np.linalg.eigh(oas(features / scale)[0])
    return Familiarity(features.mean(axis=0), axes / np.sqrt(variances.clip(1e-6)) / scale[:, None])
