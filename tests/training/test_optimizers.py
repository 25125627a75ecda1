import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

import babn_jax as babn
from babn_jax.models.abn import parameter_roles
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
        params = {"head": {"map": layer, "evidence": layer}}
        model = babn.build_classifier(babn.Config().model, 2)
        chain = build_optimizer(train, 100, parameter_roles(model, flatten_dict(params, sep="/")))
        step = babn.train_step(
            lambda params, state, batch, key: (optax.tree.sum(params), (state, {})), chain
        )
        start = babn.init_state({"params": params}, chain)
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


def muon_step(params, gradient, roles):
    changes = {"train.optimizer": "muon", "train.weight_decay": 0, "train.positive_map": False}
    train = babn.Config().replace(changes).train
    chain = build_optimizer(train, 10, roles)
    return optax.apply_updates(params, chain.update(gradient, chain.init(params), params)[0])


def test_muon_changes_no_weight_of_a_wide_resnet_without_a_gradient():
    config = babn.Config().replace({"model.backbone": "wide_resnet", "model.depth": 10})
    model = babn.build_classifier(config.model, 3)
    params = jax.jit(model.init)(KEY, np.zeros((1, 8, 8, 3), np.float32))["params"]
    roles = parameter_roles(model, flatten_dict(params, sep="/"))
    stepped = jax.jit(lambda params: muon_step(params, optax.tree.zeros_like(params), roles))
    chex.assert_trees_all_equal(stepped(params), params)


@pytest.mark.parametrize("role", [babn.Role.KERNEL, babn.Role.NORMALISED_KERNEL])
def test_muon_rescales_only_a_kernel_that_batch_norm_follows_and_survives_a_zero_one(role):
    def after(kernel, gradient):
        return muon_step({"kernel": kernel}, {"kernel": gradient}, {"kernel": role})["kernel"]

    zero, gradient = jnp.zeros((6, 4)), jax.random.normal(KEY, (6, 4))
    update, kernel = after(zero, gradient), jnp.full((6, 4), 5.0)
    assert np.isfinite(update).all() and update.any() and not after(zero, zero).any()
    kept = kernel if role is babn.Role.KERNEL else kernel / (5 * 6**0.5)
    np.testing.assert_allclose(after(kernel, gradient), kept + update, atol=1e-5)
