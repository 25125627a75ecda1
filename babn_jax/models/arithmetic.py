"""How convolutions are computed, and which way is fastest on this hardware."""

import functools
from pathlib import Path
from typing import Literal

import jax
import jax.numpy as jnp

from babn_jax.models.products import convolve_by_product

Precision = Literal["auto", "float32", "bfloat16"]
Arithmetic = Literal["float32", "bfloat16", "bfloat16_products"]


def choose_arithmetic(precision: Precision) -> Arithmetic:
    """Resolve a precision for the default backend; "auto" is bfloat16 only where it is native."""
    if precision == "float32" or (precision == "auto" and not _has_native_bfloat16()):
        return "float32"
    return "bfloat16_products" if jax.default_backend() == "cpu" else "bfloat16"


@functools.cache
def _has_native_bfloat16() -> bool:
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        features = Path("/proc/cpuinfo")
        return features.exists() and "avx512_bf16" in features.read_text()
    return device.platform == "tpu" or getattr(device, "compute_capability", "").split(".")[0] not in (
        "", "5", "6", "7"
    )


def convolve(
    x: jax.Array, kernel: jax.Array, stride: int, groups: int, arithmetic: Arithmetic
) -> jax.Array:
    """Convolve NHWC `x` with an HWIO `kernel`, padded as PyTorch pads. Returns float32."""
    if arithmetic == "bfloat16_products":
        parts = zip(jnp.split(x, groups, -1), jnp.split(kernel, groups, -1), strict=True)
        return jnp.concatenate([convolve_by_product(*part, stride) for part in parts], axis=-1)
    x, kernel = x.astype(arithmetic), kernel.astype(arithmetic)
    precision = "highest" if arithmetic == "float32" else None
    side = kernel.shape[0]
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
