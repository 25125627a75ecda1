
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import babn_jax as babn
from babn_jax.training.muon import orthogonalise
from babn_jax.training.optimizers import build_optimizer

KEY = jax.random.key(0)


@pytest.mark.parametrize("optimizer", ["sgd", "muon", "adamw"])
def test_a_positive_map_cannot_be_trained_upside_down(optimizer):
    def after_pushing_down(positive):
        train = babn.Config().train.model_copy(
            update={"optimizer": optimizer, "positive_map": positive, "head_learning_rate": 0.1}
        )
        layer = {"kernel": jnp.ones(2), "norm": {"scale": -jnp.ones(1), "bias": jnp.ones(1)}}
        chain = build_optimizer(train, total_steps=100)
        step = babn.train_step(
            lambda params, state, batch, key: (optax.tree.sum(params), (state, {})), chain
        )
        start = babn.init_state({"params": {"head": {"map": layer, "evidence": layer}}}, chain)
        end = jax.lax.fori_loop(0, 30, lambda _, state: step(state, None, KEY)[0], start)
        return jax.tree.map(lambda values: float(values.max()), end.params["head"])

    free, held = after_pushing_down(False), after_pushing_down(True)
    assert max(jax.tree.leaves(free)) < 0
    assert held["evidence"] == free["evidence"]
    assert held["map"] == {"kernel": 0, "norm": {"scale": 1, "bias": free["map"]["norm"]["bias"]}}


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (1, 1, 4, 12), (3, 3, 1, 9)])
def test_orthogonalising_maps_each_singular_value_through_the_quintic(shape):
    update = np.random.default_rng(0).normal(size=shape) * np.geomspace(1e-5, 1e-2, shape[-1])
    left, values, right = np.linalg.svd(update.reshape(-1, shape[-1]), full_matrices=False)
    values = values / np.linalg.norm(values)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    expected = (left * values @ right).reshape(shape)
    np.testing.assert_allclose(orthogonalise(jnp.float32(update)), expected, atol=1e-4)
    assert not orthogonalise(jnp.zeros(shape)).any()
