import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from babn_jax.xla.arithmetic import FLOAT32
from babn_jax.xla.cpu_arithmetic import CpuArithmetic
from babn_jax.xla.precision import cpu_has_bfloat16


@pytest.mark.parametrize(
    ("height", "width", "outputs", "side", "stride"),
    [
        (8, 8, 40, 3, 1),
        (6, 7, 32, 3, 1),
        (2, 2, 32, 3, 1),
        (33, 30, 32, 3, 1),
        (5, 5, 1, 3, 1),
        (5, 4, 8, 1, 2),
        (3, 3, 40, 1, 1),
    ],
)
def test_the_cpu_convolutions_and_their_gradients_match_the_direct_ones(
    height, width, outputs, side, stride
):
    random = np.random.default_rng(0)
    x = random.standard_normal((3, height, width, 32), np.float32)
    kernel = random.standard_normal((side, side, 32, outputs), np.float32) / 17

    def results(arithmetic):
        def function(x, kernel):
            y = arithmetic.convolve(x, kernel, stride, train=True)
            return jnp.sin(y).sum(), y

        return jax.tree.leaves(jax.jit(jax.grad(function, (0, 1), has_aux=True))(x, kernel))

    for fast, direct in zip(results(CpuArithmetic()), results(FLOAT32), strict=True):
        # The case of several tiles sums 15 times as many pixels, so its bound is relative.
        bound = 3e-5 * np.abs(direct).max() if height > 8 else 3e-4
        np.testing.assert_allclose(fast, direct, atol=bound)


@pytest.mark.skipif(not cpu_has_bfloat16(), reason="needs a CPU with bfloat16")
@pytest.mark.parametrize("side", [8, 6, 2])
def test_bfloat16_winograd_and_its_gradients_are_within_two_percent(side):
    random = np.random.default_rng(0)
    x, dy = random.standard_normal((2, 3, side, side, 32), np.float32)
    kernel = random.standard_normal((3, 3, 32, 32), np.float32)

    @functools.partial(jax.jit, static_argnums=0)
    def results(arithmetic):
        y, backward = jax.vjp(lambda x, k: arithmetic.convolve(x, k, train=True), x, kernel)
        return y, *backward(dy), arithmetic.convolve(x, kernel)

    for fast, direct in zip(results(CpuArithmetic(bfloat16=True)), results(FLOAT32), strict=True):
        assert fast.dtype == np.float32
        assert np.linalg.norm(fast - direct) < 0.02 * np.linalg.norm(direct)


@pytest.mark.parametrize("pool", ["max_pool_2x2", "max_pool_3x3"])
@pytest.mark.parametrize("shape", [(6, 8), (7, 5)])
def test_the_cpu_pools_and_their_gradients_match_flaxs(pool, shape):
    x = np.random.default_rng(0).random((2, *shape, 3), np.float32)
    fast, plain = (
        jax.value_and_grad(lambda x, kind=kind: jnp.sin(getattr(kind, pool)(x)).sum())(x)
        for kind in (CpuArithmetic(), FLOAT32)
    )
    chex.assert_trees_all_close(fast, plain, atol=1e-5)
