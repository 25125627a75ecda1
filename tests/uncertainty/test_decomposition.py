import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import entr, softmax

import babn_jax as babn
from babn_jax.cli import parser

KEY = jax.random.key(0)


def test_decompose_matches_float64_at_full_size():
    logits = 3 * np.random.default_rng(0).standard_normal((50, 10_000, 100), np.float32)
    parts = jax.jit(babn.decompose)(logits)
    for start in range(0, 10_000, 1000):
        rows = slice(start, start + 1000)
        samples = softmax(np.float64(logits[:, rows]), axis=-1)
        total, aleatoric = entr(samples.mean(0)).sum(-1), entr(samples).sum(-1).mean(0)
        for found, expected in zip(
            parts, [samples.mean(0), total, aleatoric, total - aleatoric], strict=True
        ):
            np.testing.assert_allclose(np.asarray(found)[rows], expected, atol=2e-5)


@given(arrays(np.float32, (4, 3, 5), elements=st.floats(-1e4, 1e4, width=32)))
def test_the_parts_are_finite_and_add_up(logits):
    parts = babn.decompose(logits)
    assert (
        (parts.epistemic >= 0).all()
        and (parts.aleatoric >= 0).all()
        and (parts.total <= np.log(5) + 1e-5).all()
    )
    np.testing.assert_allclose(parts.aleatoric + parts.epistemic, parts.total, atol=1e-6)


def test_the_lower_entropy_answers_and_perception_wins_ties():
    attention = np.array([[1.0, 0, 0], [0.5, 0.5, 0], [0.2, 0.8, 0], [0.6, 0.2, 0.2]])
    perception = np.array([[0.9, 0.1, 0], [0.0, 0, 1], [0.8, 0.2, 0], [0.5, 0.5, 0]])
    chosen = babn.select_branch(attention, perception)
    assert chosen.branch.tolist() == [0, 1, 1, 1]  # the last: more confident, yet of higher entropy
    np.testing.assert_allclose(chosen.probs, [attention[0], *perception[1:]])


def test_acquisition_scores_on_paper():
    assert tuple(babn.acquisition.STRATEGIES) == parser.STRATEGIES
    logits = np.log(
        np.array([[[1, 1e-30], [0.5, 0.5], [0.9, 0.1]], [[1e-30, 1], [0.5, 0.5], [0.9, 0.1]]])
    )
    np.testing.assert_allclose(babn.acquisition.bald(logits), [np.log(2), 0, 0], atol=1e-6)
    np.testing.assert_allclose(
        babn.acquisition.entropy(logits), [np.log(2), np.log(2), 0.325083], atol=1e-6
    )
    np.testing.assert_allclose(babn.acquisition.margin(logits), [1, 1, 0.2], atol=1e-6)
    winners = (
        babn.acquisition.power_scores(KEY, np.tile([1.0, 3.0], 5000)).reshape(-1, 2).argmax(axis=1)
    )
    assert winners.mean() == pytest.approx(0.75, abs=0.02)
