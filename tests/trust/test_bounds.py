import numpy as np
import pytest
from scipy.special import softmax

from babn_jax import metrics
from babn_jax.trust.error_bound import certify


def calibrated(count, seed=0):
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, (count, 8))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def test_conformal_sets_cover_as_promised():
    logits, labels = calibrated(40_000)
    probs = softmax(logits / 2, axis=1).reshape(1000, 40, 8)
    covered = [
        metrics.prediction_sets(p[19:], p[np.arange(19), y[:19]], 0.9)[np.arange(21), y[19:]].mean()
        for p, y in zip(probs, labels.reshape(1000, 40), strict=True)
    ]
    assert np.mean(covered) == pytest.approx(18 / 20, abs=0.01)


@pytest.mark.parametrize(
    ("count", "slope", "least_found"),
    [(150, 0.3, 0), (150, 0.1, 0.3), (1500, 0.3, 0.95), (400, 0.0, 0)],
)
def test_the_error_bound_fails_in_at_most_one_draw_in_twenty(count, slope, least_found):
    """The chance of error is base + slope x score, so that the true error at a threshold is known."""
    random, base, broken, found = np.random.default_rng(0), 0.101 * (slope == 0), 0, 0
    for _ in range(1000):
        scores = random.uniform(size=count)
        wrong = random.uniform(size=count) < base + slope * scores
        bound = certify(random.uniform(size=100), scores, wrong, max_error=0.1)
        if bound.threshold is not None:
            found += 1
            broken += base + slope * min(bound.threshold, 1) / 2 > 0.1
    assert broken <= 50 and found >= 1000 * least_found


def test_too_few_examples_certify_nothing_and_say_how_many_would():
    scores = np.linspace(0, 1, 59)
    assert certify(scores, scores, np.zeros(59, bool), 0.05).accepted == 59
    refused = certify(scores, scores[:58], np.zeros(58, bool), 0.05)
    assert refused.threshold is None and 59 <= refused.needed < 120
    assert certify(scores, scores, np.ones(59, bool), 0.05).needed is None
