import jax
import jax.numpy as jnp
import numpy as np
import pytest

from babn_jax.models.dropout import QuickDropout
from babn_jax.models.layers import Conv, Mode


@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_training_masks_have_their_rate_and_no_pattern(rate):
    def kept(seed, **options):
        layer = QuickDropout(rate, deterministic=False, **options)
        return np.asarray(
            layer.apply({}, jnp.ones((64, 64, 64)), rngs={"dropout": jax.random.key(seed)})
        )

    first = kept(0)
    np.testing.assert_allclose(np.unique(first), [0, 1 / (1 - rate)], rtol=1e-6)
    assert np.mean(first == 0) == pytest.approx(rate, abs=0.003)
    for other in [kept(1), *(np.roll(first, 1, axis) for axis in range(3))]:
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.008  # four deviations
    assert not np.ptp(kept(0, broadcast_dims=(1,)), axis=1).any()


def test_batch_norm_trains_as_pytorchs_does():
    x = np.random.default_rng(0).normal(2, 3, (4, 2, 2, 1)).astype(np.float32)
    layer = Conv(1, 1, kernel_init=jax.nn.initializers.ones)
    y, changed = layer.apply(
        layer.init(jax.random.key(0), x, Mode()), x, Mode(train=True), mutable="batch_stats"
    )
    np.testing.assert_allclose(y, (x - x.mean()) / np.sqrt(x.var() + 1e-5), atol=1e-5)
    stats = changed["batch_stats"]["norm"]
    np.testing.assert_allclose(
        [stats["mean"][0], stats["var"][0]], [0.1 * x.mean(), 0.9 + 0.1 * x.var(ddof=1)], 1e-5
    )
