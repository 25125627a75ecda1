import jax
import jax.numpy as jnp
import numpy as np
import optax

import babn_jax as babn
from babn_jax.training.optimizers import build_optimizer
from babn_jax.training.steps import repeated

KEY = jax.random.key(0)


def test_composed_steps_equal_the_naive_loop_with_the_papers_sgd():
    random = np.random.default_rng(0)
    x, y, index = random.normal(size=(9, 2)), random.normal(size=9), random.integers(0, 9, (8, 4))

    def loss(params, state, batch, key):
        return jnp.mean((batch.inputs @ params["kernel"] - batch.targets) ** 2), (state, {})

    optimizer = build_optimizer(babn.Config().train, 8, babn.usual_roles(["kernel"]))
    step = babn.with_augmentation(
        babn.train_step(loss, optimizer), lambda key, batch: batch._replace(inputs=-batch.inputs)
    )
    start = babn.init_state({"params": {"kernel": jnp.ones(2)}}, optimizer)
    state, _ = jax.jit(repeated(babn.with_resident_data(step)))(
        start, babn.Batch(x, y, index, 0 * index), KEY
    )

    weights, velocity = np.ones(2), np.zeros(2)
    for rows, rate in zip(index, [0.1] * 4 + [0.01] * 2 + [0.001] * 2, strict=True):
        gradient = 2 * -x[rows].T @ (-x[rows] @ weights - y[rows]) / 4 + 1e-4 * weights
        velocity = 0.9 * velocity + gradient
        weights = weights - rate * velocity
    np.testing.assert_allclose(state.params["kernel"], weights, atol=1e-5)


def test_each_step_gets_its_own_key():
    step = babn.train_step(
        lambda params, state, batch, key: (jax.random.uniform(key), (state, {})), optax.sgd(1)
    )
    start = babn.init_state({"params": 0.0}, optax.sgd(1))
    second, first_metrics = step(start, None, KEY)
    assert step(start, None, KEY)[1] == first_metrics != step(second, None, KEY)[1]
