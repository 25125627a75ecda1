import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import beta, binom
from trust_helpers import most_by_chance

from babn_jax.trust.shares import Tally


@given(st.integers(1, 20_000), st.floats(0, 0.7), st.floats(0.002, 0.9))
@example(5861, 0, 0.002)  # the integrand oscillates fast
def test_single_examples_get_the_exact_binomial_test(count, share, limit):
    hits = int(share * limit * count)
    tally = Tally.of(np.arange(count) < hits, np.ones(count), np.arange(count), 1)
    exact = binom.cdf(hits, count, limit)
    assert tally.p_value(limit) == pytest.approx(exact, rel=1e-3, abs=1e-12) or (
        exact > 0.2 and tally.p_value(limit) == 1
    )
    assert 0 <= tally.upper_limit(0.05) - beta.ppf(0.95, hits + 1, count - hits) < 0.00101


def test_unequal_groups_agree_with_drawing_the_weights():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(80), random.integers(1, 9, 80))
    trials = random.random(len(groups)) < 0.7
    hits = trials & (random.random(len(groups)) < 0.06)
    weights = random.exponential(size=(100_000, 81))
    shares = (weights @ np.r_[np.bincount(groups, hits), 8]) / (
        weights @ np.r_[np.bincount(groups, trials), 8]
    )
    tally = Tally.of(hits, trials, groups, 8)
    assert tally.p_value(0.12) == pytest.approx(np.mean(shares > 0.12), abs=0.004)
    assert tally.upper_limit(0.05) == pytest.approx(np.quantile(shares, 0.95), abs=0.002)


@pytest.mark.parametrize(
    ("sizes", "errors", "chances"),
    [
        ((6, 6), (0, 6), (0.9, 0.1)),  # whole groups are wrong
        ((1, 6), (0, 6), (0.98, 0.02)),  # and those are the few large ones
        ((6, 6, 2), (0, 1, 2), (0.5, 0.4, 0.1)),
        ((1, 1, 6), (0, 1, 3), (0.9, 0.07, 0.03)),
    ],
)
def test_a_share_at_its_limit_passes_in_at_most_one_draw_in_twenty(sizes, errors, chances):
    random, sizes, errors = np.random.default_rng(0), np.array(sizes), np.array(errors)
    true_share = errors @ chances / (sizes @ chances)
    passed = sum(
        Tally(errors, sizes, np.ones(len(sizes)), counts, 6).p_value(true_share) <= 0.05
        for counts in random.multinomial(120, chances, 2000)
    )
    assert passed <= most_by_chance(2000)
