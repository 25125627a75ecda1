"""How convolutions are computed, and which way is fastest on this hardware."""

import functools
from pathlib import Path
from typing import Literal

import jax
import jax.numpy as jnp

from babn_jax.config import Precision
from babn_jax.xla.winograd import convolve_3x3, trainable_3x3

Arithmetic = Literal["float32", "bfloat16", "winograd", "winograd_bfloat16"]
FOR_CPU = ("winograd", "winograd_bfloat16")
_CPU_INFO = Path("/proc/cpuinfo")


def choose_arithmetic(precision: Precision) -> Arithmetic:
    """Resolve a precision for the default backend. Hardware without bfloat16 gets float32.

    "auto" is bfloat16 on an accelerator, and float32 on a CPU.
    """
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return "winograd_bfloat16" if precision == "bfloat16" and cpu_has_bfloat16() else "winograd"
    before_ampere = getattr(device, "compute_capability", "").startswith(("5.", "6.", "7."))
    return "float32" if precision == "float32" or before_ampere else "bfloat16"


def cpu_has_bfloat16() -> bool:
    return _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text()


def convolve(
    x: jax.Array,
    kernel: jax.Array,
    stride: int,
    groups: int,
    arithmetic: Arithmetic,
    train: bool = False,
) -> jax.Array:
    """Convolve NHWC `x` with an HWIO `kernel`, padded as PyTorch pads. Returns float32."""
    side, _, inputs, outputs = kernel.shape
    if arithmetic in FOR_CPU and groups > 1:  # XLA's grouped convolution is slow on a CPU
        pairs = zip(jnp.split(x, groups, -1), jnp.split(kernel, groups, -1), strict=True)
        return jnp.concatenate(
            [convolve(*pair, stride, 1, arithmetic, train) for pair in pairs], -1
        )
    if arithmetic in FOR_CPU and side == 1 and train:
        return _mix_channels(x[:, ::stride, ::stride], kernel[0, 0])
    if arithmetic in FOR_CPU and (side, stride) == (3, 1):
        if outputs == 1:
            return _convolve_to_one_channel(x, kernel)
        if inputs * outputs >= 32 * 32 and inputs >= 16:  # below that, the transforms dominate
            kernel = kernel if arithmetic == "winograd" else kernel.astype(jnp.bfloat16)
            return (trainable_3x3 if train else convolve_3x3)(x, kernel)
    dtype, precision = (
        (jnp.bfloat16, None) if arithmetic == "bfloat16" else (jnp.float32, "highest")
    )
    x, kernel = x.astype(dtype), kernel.astype(dtype)
    if side == 1 and groups == 1:
        y = jnp.dot(x[:, ::stride, ::stride], kernel[0, 0], precision=precision)
    else:
        y = jax.lax.conv_general_dilated(
            x,
            kernel,
            (stride, stride),
            [((side - 1) // 2, side // 2)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=groups,
            precision=precision,
        )
    return y.astype(jnp.float32)


def _convolve_to_one_channel(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Find the nine taps by one product and shift those, not the far wider input."""
    _, height, width, channels = x.shape
    taps = jnp.pad(x @ kernel.reshape(9, channels).T, [(0, 0), (1, 1), (1, 1), (0, 0)])
    shifted = [
        taps[:, i : i + height, j : j + width, 3 * i + j] for i in range(3) for j in range(3)
    ]
    return functools.reduce(jnp.add, shifted)[..., None]


@jax.custom_vjp
def _mix_channels(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return x @ matrix


def _mix_backward(saved: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    """XLA transposes the left operand in memory, so the narrower of `x` and `dy` goes there."""
    x, matrix = saved
    swap = matrix.shape[0] > matrix.shape[1]
    left, right = (jax.lax.collapse(part, 0, 3) for part in ((dy, x) if swap else (x, dy)))
    product = jax.lax.optimization_barrier(jnp.tensordot(left, right, (0, 0)))
    return dy @ matrix.T, product.T if swap else product


_mix_channels.defvjp(lambda x, matrix: (x @ matrix, (x, matrix)), _mix_backward)
