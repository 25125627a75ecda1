import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy.special import softmax

import babn_jax as babn
from babn_jax.uncertainty.sampler import Sampler

KEY = jax.random.key(0)


class Own(nn.Module):
    """A user's model, with stock layers."""

    @nn.compact
    def __call__(self, x, train=False):
        x = nn.BatchNorm(use_running_average=not train)(nn.Dense(6)(x))
        return nn.Dense(3)(nn.Dropout(0.3, deterministic=not train)(nn.tanh(x)))


@pytest.fixture(scope="module")
def own():
    rows = np.random.default_rng(0).normal(0, 2, (5, 4)).astype(np.float32)
    variables = Own().init(KEY, rows)
    return (lambda key, x: Own().apply(variables, x)), rows, variables


@pytest.mark.parametrize("masks", ["stratified", "independent"])
def test_mean_probabilities_are_unbiased(own, masks):
    forward, rows, variables = own
    params = jax.tree.map(np.float64, variables["params"])
    hidden = np.tanh((rows @ params["Dense_0"]["kernel"]) / np.sqrt(1 + 1e-5))
    exact = sum(
        np.prod(np.where(kept, 0.7, 0.3))
        * softmax((hidden * kept / 0.7) @ params["Dense_1"]["kernel"], axis=1)
        for kept in map(np.array, itertools.product([0, 1], repeat=6))
    )
    # 7 x 0.3 is not whole, so the rounding is tested too.
    sample = babn.monte_carlo(forward, 7, masks=masks)
    logits = jax.vmap(sample, (0, None))(jax.random.split(KEY, 4000), rows)
    np.testing.assert_allclose(softmax(logits, axis=-1).mean(axis=(0, 1)), exact, atol=0.005)


def test_stratified_masks_drop_each_unit_in_exactly_its_share():
    sample = babn.monte_carlo(lambda key, x: nn.Dropout(0.3, deterministic=True).apply({}, x), 10)
    dropped = np.asarray(sample(KEY, jnp.ones((2, 5000)))) == 0
    assert (dropped.sum(axis=0) == 3).all()
    assert (dropped[:, 0] == dropped[:, 1]).all()
    np.testing.assert_allclose(dropped.mean(axis=(1, 2)), 0.3, atol=0.025)


@pytest.mark.parametrize(("count", "chunk"), [(50, 7), (50, 1), (101, 10)])
def test_chunks_change_nothing(own, count, chunk):
    forward, rows, _ = own
    whole = babn.monte_carlo(forward, count)(KEY, rows)
    assert whole.shape == (count, 5, 3)
    np.testing.assert_allclose(
        babn.monte_carlo(forward, count, chunk_size=chunk)(KEY, rows), whole, atol=1e-5
    )


def test_parts_make_up_the_whole(own):
    forward, rows, _ = own
    parts = [babn.monte_carlo(forward, 50, part=(index, 2))(KEY, rows) for index in range(2)]
    np.testing.assert_allclose(
        np.concatenate(parts), babn.monte_carlo(forward, 50)(KEY, rows), atol=1e-5
    )


def test_a_row_gets_the_same_samples_alone(own):
    forward, rows, _ = own
    sample = babn.monte_carlo(forward, 8)
    np.testing.assert_allclose(sample(KEY, rows[3:4]), sample(KEY, rows)[:, 3:4], atol=1e-5)


def test_the_trunk_is_computed_once_even_in_chunks(own):
    forward, rows, _ = own
    program = jax.make_jaxpr(babn.monte_carlo(forward, 50, chunk_size=5))(KEY, rows)
    outside_the_loop = [equation.primitive.name for equation in program.eqns]
    assert outside_the_loop.count("tanh") == str(program).count("tanh") == 1


def test_no_mask_is_drawn_and_no_norm_is_folded_again_for_each_tile(own):
    _, rows, variables = own
    program = Sampler(Own().apply, variables, rows[0], 10).lower().as_text()
    assert "tanh" in program and "rsqrt" not in program and "xor" not in program


def test_memory_does_not_grow_with_the_samples():
    def working_bytes(count):
        layer = nn.Dropout(0.3, deterministic=True)
        sample = babn.monte_carlo(lambda key, x: layer.apply({}, x).max(), count)
        return (
            sample.lower(KEY, jnp.ones((4, 20_000))).compile().memory_analysis().temp_size_in_bytes
        )

    assert working_bytes(1000) < 1.5 * working_bytes(50)


def test_streamed_moments_equal_those_of_all_the_samples(own):
    _, rows, variables = own
    sampler = Sampler(Own().apply, variables, rows[0], 101)
    samples = np.float64(sampler.samples(rows, seed=3))
    moments = sampler.summarise(rows, 3, Partial(lambda x: x), Partial(lambda x: x))
    assert samples.shape == (101, 5, 3)
    np.testing.assert_allclose(moments, [samples.mean(axis=0), samples.var(axis=0)], atol=1e-5)
