"""`monte_carlo` on NNX models."""

import threading

import jax
import numpy as np
import pytest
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

# The NNX of Flax 0.12.12 fails to import on JAX 0.12.2.
nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)


@pytest.mark.parametrize("repeat", [four_times, in_a_scan])
def test_one_layer_used_four_times_gets_four_masks(repeat):
    assert_four_layers(repeat(nnx.Dropout(0.5, rngs=nnx.Rngs(0), deterministic=True)))


@pytest.mark.parametrize("broadcast", [True, False])
def test_attention_varies_as_much_as_in_training(broadcast):
    options = {"dropout_rate": 0.3, "broadcast_dropout": broadcast, "keep_rngs": False}
    layer = nnx.MultiHeadAttention(2, 8, decode=False, rngs=nnx.Rngs(0), **options)

    def attend(x, key=None):
        rngs = None if key is None else nnx.Rngs(dropout=key)
        return layer(x, deterministic=key is None, rngs=rngs)

    assert_attention_as_in_training(attend)


class Network(nnx.Module):
    def __init__(self, rngs):
        self.dense, self.norm = nnx.Linear(8, 8, rngs=rngs), nnx.BatchNorm(8, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, x):
        return self.dropout(self.norm(self.dense(x)))


@pytest.mark.parametrize("call", [lambda model, x: model(x), nnx.jit(lambda model, x: model(x))])
def test_an_nnx_model_is_sampled_and_left_unchanged(call):
    model = Network(nnx.Rngs(0))
    model.eval()
    samples = sample(call, model, TOKENS)
    np.testing.assert_allclose(samples.mean(axis=0), model(TOKENS), atol=1e-5)
    assert ((samples == 0).sum(axis=0) == 10).all() and model.dropout.rngs.count[...] == 0
    np.testing.assert_allclose(sample(lambda x: model(x), TOKENS), samples, atol=1e-6)


@pytest.mark.parametrize("transform", ["vmap", "scan"])
def test_stacked_nnx_layers_get_their_own_masks(transform):
    layers = nnx.vmap(lambda key: nnx.Dropout(0.5, rngs=nnx.Rngs(key)))(jax.random.split(KEY, 2))
    layers.eval()
    if transform == "vmap":
        run = nnx.vmap(lambda layer, x: layer(x), in_axes=(0, None))
        samples = sample(run, layers, ONES).prod(axis=1)
    else:
        run = nnx.scan(lambda layer, x: layer(x), in_axes=(0, nnx.Carry), out_axes=nnx.Carry)
        samples = sample(run, layers, ONES)
    assert set(np.unique(samples)) == {0, 4} and samples.mean() == pytest.approx(1, abs=0.03)


class OwnNnxDropout(nnx.Dropout):
    def __call__(self, x):
        return x


def test_a_subclass_that_asks_for_no_mask_is_refused():
    with pytest.raises(ValueError, match="dropout of OwnNnxDropout"):
        sample(OwnNnxDropout(0.5), TOKENS)


def test_another_thread_keeps_its_dropout_off():
    layer, seen = nnx.Dropout(0.5, deterministic=True), []

    def forward(x):
        other = threading.Thread(target=lambda: seen.append(layer(ONES)))
        other.start()
        other.join()
        return layer(x)

    assert (sample(forward, ONES) == 0).any() and (seen[0] == 1).all()


def test_the_shape_of_a_weight_is_not_taken_for_the_batch():
    class OneSequence(nnx.Module):
        def __init__(self):
            self.positions = nnx.Param(np.zeros((16, 50), np.float32))
            self.dropout = nnx.Dropout(0.5, deterministic=True)

        def __call__(self, x):
            return self.dropout(x + self.positions[...]).mean(axis=0)

    each = nnx.vmap(lambda model, x: model(x), in_axes=(None, 0))
    samples = sample(each, OneSequence(), np.ones((5, 16, 50), np.float32), count=50)
    assert samples.var(axis=0).mean() == pytest.approx(1 / 16, rel=0.15)
