import itertools

import numpy as np
import pytest
import sklearn.metrics
from helpers import calibrated
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

from babn_jax import metrics
from babn_jax.metrics.paired import bootstrap_interval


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


def test_balanced_accuracy_and_the_confusion_matrix_match_scikit_learn():
    logits, labels = calibrated(300)
    guesses = logits.argmax(axis=1)
    expected = sklearn.metrics.balanced_accuracy_score(labels, guesses)
    assert metrics.balanced_accuracy(softmax(logits, axis=1), labels) == pytest.approx(expected)
    assert (
        metrics.confusion_matrix(guesses, labels, 8)
        == sklearn.metrics.confusion_matrix(labels, guesses)
    ).all()


def test_the_interval_of_a_mean_matches_scipy():
    values = np.random.default_rng(0).normal(size=12)
    assert metrics.mean_interval(values)[1:] == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_the_bootstrap_of_a_mean_agrees_with_students_interval():
    gaps = np.random.default_rng(0).normal(0.3, 2, 500)
    found = bootstrap_interval(lambda rows: gaps[rows].mean(), len(gaps))
    assert found == pytest.approx(metrics.mean_interval(gaps), abs=0.02)
