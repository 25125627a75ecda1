"""`monte_carlo` on Linen models that are not ours. Expected values are worked out on paper or by Flax."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized
from flax.linen.attention import dot_product_attention_weights
from sampling_helpers import (
    KEY,
    ONES,
    TOKENS,
    assert_attention_as_in_training,
    assert_four_layers,
    four_times,
    in_a_scan,
    sample,
)

import babn_jax as babn


def drop(x):
    return nn.Dropout(0.5, deterministic=True).apply({}, x)


class Stack(nn.Module):
    lift: object = lambda kind: kind

    @nn.compact
    def __call__(self, x):
        return four_times(self.lift(Drop)())(x)


class Drop(nn.Module):
    train: bool = False
    stream: str = "dropout"

    @nn.compact
    def __call__(self, x):
        return nn.Dropout(0.5, deterministic=not self.train, rng_collection=self.stream)(x)


class Step(Drop):
    def __call__(self, carry, x):
        return carry, super().__call__(x)


FOUR_LAYERS = {
    "checkpoint around all": jax.checkpoint(four_times(drop)),
    "one checkpoint, four times": four_times(jax.checkpoint(drop)),
    "one jit, four times": four_times(jax.jit(drop)),
    "nn.remat": lambda x: Stack(nn.remat).apply({}, x),
    "nn.jit": lambda x: Stack(nn.jit).apply({}, x),
    "lax.scan": in_a_scan(drop),
    "lax.scan of a checkpoint": in_a_scan(jax.checkpoint(drop)),
    "fori_loop": lambda x: jax.lax.fori_loop(0, 4, lambda _, x: drop(x), x),
    "cond": lambda x: jax.lax.cond(x.sum() > 0, four_times(drop), jnp.negative, x),
    "gradient": lambda x: jax.grad(lambda x: four_times(drop)(x).sum())(x),
}


@pytest.mark.parametrize("name", FOUR_LAYERS)
def test_four_layers_keep_one_unit_in_sixteen_and_leave_the_model_as_it_was(name):
    assert_four_layers(FOUR_LAYERS[name])


class TestUnderTransforms(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True)
    @parameterized.parameters(None, 3)
    def test_a_checkpoint_changes_no_sample(self, chunk_size):
        wrapped = babn.monte_carlo(
            jax.checkpoint(lambda key, x: four_times(drop)(x)), 20, chunk_size=chunk_size
        )
        chex.assert_trees_all_equal(
            np.asarray(self.variant(wrapped)(KEY, ONES)), sample(four_times(drop), ONES)
        )


@pytest.mark.parametrize("stream", ["dropout", "noise"])
@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("transform", ["vmap", "scan"])
def test_lifted_transforms_split_masks_as_training_does(transform, split, stream):
    def forward(train, x, **rngs):
        if transform == "vmap":
            kind = nn.vmap(Drop, in_axes=None, axis_size=3, split_rngs={stream: split})
            return kind(train, stream).apply({}, x, rngs=rngs)
        kind = nn.scan(Step, split_rngs={stream: split})
        return kind(train, stream).apply({}, (), jnp.stack([x] * 3), rngs=rngs)[1]

    def agreement(kept):
        return np.mean(np.asarray(kept[..., 0, :, :] == kept[..., 2, :, :]))

    trained, samples = (
        forward(True, ONES, **{stream: KEY}),
        sample(lambda x: forward(False, x), ONES),
    )
    assert agreement(samples) == pytest.approx(agreement(trained), abs=0.03)
    assert agreement(samples) == pytest.approx(0.5 if split else 1, abs=0.01)
    assert ((samples == 0).sum(axis=0) == 10).all() and (samples[:, :, 0] == samples[:, :, 1]).all()


def test_a_scan_that_does_not_name_the_stream_shares_its_mask():
    _, steps = babn.monte_carlo(
        lambda key, x: nn.scan(Step)().apply({}, (), jnp.stack([x] * 3)), 4
    )(KEY, ONES)
    assert (steps[:, 0] == steps[:, 2]).all() and (steps[0] != steps[1]).any()


def test_an_ensemble_by_plain_vmap_gets_a_mask_for_each_member():
    def member(variables, x):
        return nn.Sequential([nn.LayerNorm(), Drop()]).apply(variables, x)

    norms = {"scale": jnp.ones((2, 2000)), "bias": jnp.ones((2, 2000))}
    samples = sample(jax.vmap(member, (0, None)), {"params": {"layers_0": norms}}, ONES)
    assert np.mean(samples[:, 0] == samples[:, 1]) == pytest.approx(0.5, abs=0.01)


def test_a_recurrent_network_is_not_unrolled_and_equals_the_loop_over_its_masks():
    class Cell(nn.Module):
        @nn.compact
        def __call__(self, state, x):
            kept = nn.Dropout(0.2, deterministic=True)(jnp.ones_like(x))
            state = jnp.tanh(state + kept * x)
            return state, (state, kept)

    network = nn.scan(Cell, split_rngs={"dropout": True}, reverse=True)()
    xs = jax.random.normal(KEY, (100, 2, 4))
    sampled = babn.monte_carlo(lambda key, xs: network.apply({}, jnp.zeros((2, 4)), xs)[1], 5)
    assert str(jax.make_jaxpr(sampled)(KEY, xs)).count("tanh") == 1
    states, kept = map(np.float64, sampled(KEY, xs))
    state = 0
    for step in reversed(range(100)):
        state = np.tanh(state + kept[:, step] * np.float64(xs[step]))
        np.testing.assert_allclose(states[:, step], state, atol=1e-4)


@pytest.mark.parametrize(
    "function",
    [
        jax.vmap(drop),
        lambda x: nn.Sequential([lambda x: x.swapaxes(0, 1), Drop()]).apply({}, x).swapaxes(0, 1),
    ],
    ids=["one example at a time", "time first"],
)
def test_a_leading_axis_that_is_not_the_batch_shares_no_mask(function):
    samples = sample(function, jnp.ones((2, 3, 500)))
    assert np.mean(samples[:, :, 0] == samples[:, :, 1]) == pytest.approx(0.5, abs=0.02)


def test_other_noise_differs_between_the_samples():
    class Noisy(nn.Module):
        def __call__(self, x):
            return x + jax.random.normal(self.make_rng("dropout"), x.shape)

    for forward in (
        lambda key, x: x + jax.random.normal(key, x.shape),
        lambda key, x: Noisy().apply({}, x),
    ):
        samples = babn.monte_carlo(forward, 50)(KEY, ONES)
        assert samples.var(axis=0, ddof=1).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_a_callback_after_a_dropout_sees_every_sample(chunk_size):
    seen = []

    def forward(x):
        y = drop(x)
        jax.debug.callback(lambda y: seen.append(float(y.sum())), y)
        return y

    samples = sample(forward, ONES, count=6, chunk_size=chunk_size)
    jax.effects_barrier()
    assert sorted(seen) == sorted(samples.sum(axis=(1, 2)))


class OwnDropout(nn.Dropout):
    def __call__(self, x):
        return x


def own_attention(x):
    layer = nn.MultiHeadAttention(1, dropout_rate=0.1, attention_fn=lambda q, k, v: v)
    return layer.init_with_output(KEY, drop(x), deterministic=True)[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (jnp.tanh, "no dropout"),
        (lambda x: nn.Dropout(0.0, deterministic=True).apply({}, x), "no dropout"),
        (jax.jit(lambda x: nn.relu(nn.Sequential([nn.tanh]).apply({}, x))), "no dropout"),
        (lambda x: jax.lax.while_loop(lambda x: x.sum() > 1, drop, x), "inside JAX's `while`"),
        (jax.grad(lambda x: jnp.square(jax.checkpoint(drop)(x)).sum()), "gradient of a checkpoint"),
        (lambda x: OwnDropout(0.5).apply({}, drop(x)), "dropout of OwnDropout"),
        (own_attention, "dropout of MultiHeadAttention"),
        (lambda x: nn.Dropout(x.mean() / 9, deterministic=True).apply({}, x), "as a number"),
    ],
)
def test_what_cannot_be_sampled_rightly_is_refused(function, message):
    with pytest.raises(ValueError, match=message):
        sample(function, TOKENS)


@pytest.mark.parametrize("broadcast", [True, False])
def test_attention_varies_as_much_as_in_training(broadcast):
    layer = nn.MultiHeadAttention(num_heads=2, dropout_rate=0.3, broadcast_dropout=broadcast)
    variables = layer.init(KEY, TOKENS, deterministic=True)
    assert_attention_as_in_training(
        lambda x, key=None: layer.apply(variables, x, deterministic=key is None, dropout_rng=key)
    )


ROWS_THAT_MEET = {
    "a graph by its matrix": lambda x: jnp.ones((16, 16)) / 16 @ drop(x).reshape(16, -1),
    "a graph by its edges": lambda x: drop(x)[jnp.arange(16)].mean(axis=0),
    "attention without a batch": lambda x: jax.nn.softmax(0 * x[:, 0] @ x[:, 0].T) @ drop(x)[:, 0],
    "as many steps as rows": lambda x: nn.Sequential(
        [lambda x: x.swapaxes(0, 1), Drop(), lambda x: x.mean(axis=0)]
    ).apply({}, x),
}


@pytest.mark.parametrize("name", ROWS_THAT_MEET)
def test_the_mean_of_sixteen_rows_has_a_sixteenth_of_the_variance(name):
    samples = sample(ROWS_THAT_MEET[name], jnp.ones((16, 16, 20)), count=50)
    assert samples.var(axis=0).mean() == pytest.approx(1 / 16, rel=0.2)


def test_the_caller_can_say_whether_there_is_a_batch():
    assert sample(lambda x: drop(x).mean(axis=0), ONES, batched=True).var() == pytest.approx(1)
    apart = sample(drop, ONES, batched=False)
    assert np.mean(apart[:, 0] == apart[:, 1]) == pytest.approx(0.5, abs=0.02)


def test_a_key_that_is_used_again_gives_its_mask_again():
    class Locked(nn.Module):
        @nn.compact
        def __call__(self, x):
            layer, key = nn.Dropout(0.5, deterministic=True), self.make_rng("dropout")
            return four_times(lambda x: layer(x, rng=key))(x)

    assert sample(lambda x: Locked().apply({}, x), ONES).mean() == pytest.approx(8)


def test_a_bound_model_splits_its_masks_or_is_refused():
    ensemble = nn.vmap(Drop, in_axes=None, axis_size=2, split_rngs={"dropout": True})()
    samples = sample(lambda x: ensemble.bind({})(x), ONES)
    assert np.mean(samples[:, 0] == samples[:, 1]) == pytest.approx(0.5, abs=0.02)
    with pytest.raises(ValueError, match="inside `forward`"):
        sample(ensemble.bind({}), ONES)


def test_attention_weights_that_were_imported_by_name_are_sampled():
    def weights(x):
        return dot_product_attention_weights(x, x, dropout_rate=0.5, deterministic=True)

    assert set(np.unique(sample(weights, jnp.ones((2, 4, 1, 3))))) == {0, 0.5}
