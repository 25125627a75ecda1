"""Temperature scaling of Monte Carlo samples."""

import numpy as np

_RANGE = (0.05, 20.0)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Find the divisor of logits (T, N, K) that gives their mean prediction the least NLL.

    As in Platt scaling, the labels are softened by one part in N + 2, so that a set with no
    errors gives a moderate temperature and not certainty.
    """
    from scipy.optimize import minimize_scalar

    logits = logits - logits.max(axis=-1, keepdims=True)
    rows, doubt = np.arange(len(labels)), 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        samples = np.exp(logits * np.float32(np.exp(-log_temperature)))
        samples /= samples.sum(axis=-1, keepdims=True)
        probs = np.maximum(samples.mean(axis=0, dtype=np.float64), 1e-38)
        true = probs[rows, labels]
        probs[rows, labels] = 0
        return -((1 - doubt) * np.log(true) + doubt * np.log(probs.sum(axis=-1))).mean()

    best = minimize_scalar(loss, bounds=np.log(_RANGE), method="bounded", options={"xatol": 1e-3})
    return float(np.exp(best.x))
