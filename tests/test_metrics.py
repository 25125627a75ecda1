import itertools

import numpy as np
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

from babn_jax import metrics
from babn_jax.trust.error_bound import certify
from babn_jax.trust.familiarity import fit_familiarity
from babn_jax.trust.temperature import (
    fit_backbone_temperature,
    fit_branch_temperatures,
    fit_temperature,
)
from babn_jax.uncertainty.branches import RULES, select_branch


def calibrated(count, seed=0):
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, (count, 8))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def test_scores_match_scikit_learn():
    logits, labels = calibrated(500)
    probs = softmax(logits, axis=1)
    assert metrics.top_k(probs, labels, 5) == sklearn.metrics.top_k_accuracy_score(
        labels, probs, k=5
    )
    assert metrics.nll(probs, labels) == pytest.approx(sklearn.metrics.log_loss(labels, probs))
    assert metrics.brier(probs, labels) == pytest.approx(
        ((probs - np.eye(8)[labels]) ** 2).sum(1).mean()
    )
    scores, strange = logits[:, 0].round(), labels == 0
    assert metrics.auroc(scores[~strange], scores[strange]) == pytest.approx(
        sklearn.metrics.roc_auc_score(strange, scores)
    )
    fpr, tpr, _ = sklearn.metrics.roc_curve(~strange, -scores, drop_intermediate=False)
    assert metrics.fpr_at_tpr(scores[~strange], scores[strange]) == pytest.approx(
        fpr[tpr >= 0.95][0]
    )


def test_selective_scores_on_paper():
    doubt, correct = [0.1, 0.2, 0.3, 0.4], [True, False, True, False]
    assert metrics.aurc(doubt, correct) == pytest.approx((0 + 1 / 2 + 1 / 3 + 2 / 4) / 4)
    assert metrics.augrc(doubt, correct) == pytest.approx((0.5 * 0 + 0 + 1 + 1 + 0.5 * 2) / 16)
    assert metrics.coverage_at_risk(doubt, correct, 0.4) == 0.75
    assert metrics.coverage_at_risk([1, 1, 1, 1], correct, 0.4) == 0  # no threshold splits a tie


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=5))
def test_aurc_is_the_mean_over_all_orders_of_ties(rows):
    def naive(order):
        wrong = [not correct for _, correct in sorted(order, key=lambda row: row[0])]
        return np.mean(np.cumsum(wrong) / np.arange(1, len(wrong) + 1))

    expected = np.mean([naive(order) for order in itertools.permutations(rows)])
    assert metrics.aurc(*zip(*rows, strict=True)) == pytest.approx(expected)


def test_the_paired_interval_covers_the_true_gain():
    outcomes = np.random.default_rng(0).choice(3, (1000, 400), p=[0.9, 0.06, 0.04])
    intervals = np.array([metrics.paired_difference(row != 2, row != 1) for row in outcomes])
    assert 0.93 < np.mean((intervals[:, 1] <= 0.02) & (intervals[:, 2] >= 0.02)) < 0.98


def test_mixture_likelihood_matches_scipy():
    density = (stats.norm.pdf(1, 0, 1) + stats.norm.pdf(1, 2, 3)) / 2
    assert metrics.mixture_nll([[0], [2]], [[1], [9]], [1]) == pytest.approx(-np.log(density))


def test_the_answer_of_the_rule_is_calibrated_and_not_only_each_branch():
    random = np.random.default_rng(0)
    truth = random.normal(0, 3, (4000, 10))
    labels = (truth + random.gumbel(size=truth.shape)).argmax(axis=1)
    branches = np.float32(truth + random.normal(0, 1.5, (2, 1, *truth.shape)))

    def overconfidence(temperatures):
        each = [
            softmax(logits[0] / t, axis=1) for logits, t in zip(branches, temperatures, strict=True)
        ]
        probs = np.asarray(select_branch(*each).probs)
        return probs.max(axis=1).mean() - np.mean(probs.argmax(axis=1) == labels)

    apart = overconfidence([fit_temperature(logits, labels) for logits in branches])
    together = overconfidence(fit_branch_temperatures(*branches, labels, select_branch))
    assert apart > 0.04
    assert abs(together) < 0.02


@pytest.mark.parametrize("fit", [fit_temperature, fit_backbone_temperature])
def test_the_temperature_is_recovered_and_does_not_run_away(fit):
    logits, labels = calibrated(5000)
    assert fit(3 * logits[None], labels) == pytest.approx(3, rel=0.05)
    separated = 5 * np.eye(3)[np.arange(60) % 3]
    temperature = fit(separated[None], np.arange(60) % 3)
    assert softmax(separated[0] / temperature)[0] == pytest.approx(61 / 62, abs=1e-3)


def test_a_plain_backbone_is_fitted_as_one_branch_of_an_abn_is():
    logits, labels = calibrated(2000)
    labels = np.where(np.arange(2000) % 4, labels, 0)  # stray labels set the two fits apart
    samples = np.float32(logits[None])
    expected = fit_branch_temperatures(samples, samples, labels, RULES["perception"])[1]
    assert fit_backbone_temperature(samples, labels) == pytest.approx(expected, rel=1e-3)
    assert fit_temperature(samples, labels) != pytest.approx(expected, rel=0.02)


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


def test_the_distance_flags_a_broken_correlation():
    along = np.random.default_rng(0).normal(size=(500, 2)) @ [[1, 1], [0.05, -0.05]]
    familiar, strange = fit_familiarity(along).distance(np.array([[1.0, 1.0], [1.0, -1.0]]))
    assert familiar < 1 and strange > 5
