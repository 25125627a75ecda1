"""What the tests of `monte_carlo` on Linen and on NNX share."""

import jax
import numpy as np
import pytest

import babn_jax as babn

KEY = jax.random.key(0)
ONES = jax.numpy.ones((2, 2000))
TOKENS = jax.random.normal(KEY, (3, 5, 8))


def sample(function, *args, count=20, **options):
    return np.asarray(babn.monte_carlo(lambda key, *a: function(*a), count, **options)(KEY, *args))


def four_times(layer):
    return lambda x: layer(layer(layer(layer(x))))


def in_a_scan(layer):
    return lambda x: jax.lax.scan(lambda x, _: (layer(x), None), x, length=4)[0]


def assert_four_layers(function):
    """At a rate of 0.5 they keep one unit in sixteen. Afterwards the model is as it was."""
    assert (function(ONES) == 1).all()  # which also puts a trace without dropout in JAX's caches
    samples = sample(function, ONES)
    assert set(np.unique(samples)) == {0, 16} and samples.mean() == pytest.approx(1, abs=0.08)
    assert (samples[:, 0] == samples[:, 1]).all()
    assert (function(ONES) == 1).all()


def assert_attention_as_in_training(attend):
    """`attend(x, key)` trains, and `attend(x)` does not."""
    trained = jax.vmap(attend, (None, 0))(TOKENS, jax.random.split(KEY, 4000))
    samples = sample(attend, TOKENS, count=4000)
    np.testing.assert_allclose(samples.mean(axis=0), attend(TOKENS), atol=1e-4)
    np.testing.assert_allclose(samples.std(axis=0), trained.std(axis=0), rtol=0.1)
    np.testing.assert_allclose(
        sample(attend, TOKENS[1:2]), sample(attend, TOKENS)[:, 1:2], atol=1e-5
    )
