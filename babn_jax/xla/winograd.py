"""3x3 convolution by Winograd's minimal filtering, for CPUs.

A 4x4 patch of output takes 36 multiplications for each pair of channels in place of 144, and
they form large matrix products, which XLA runs near the processor's limit. The products
are in the kernel's type, and the result is float32: within 1e-5 of the direct sum for a float32
kernel, and 2% for a bfloat16 one.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from babn_jax.xla.hoisting import transparent_jit

# For each size of patch, the interpolation points that magnify rounding errors least.
_POINTS = {4: (0, 0.625, -0.625, 1.5, -1.5), 3: (0, 0.625, -0.625, 1.5), 2: (0, 1, -1)}


class _Plan(NamedTuple):
    """The Cook-Toom matrices for `patch` outputs of a three-tap filter."""

    patch: int
    inputs: np.ndarray  # (patch + 2, patch + 2)
    kernel: np.ndarray  # (patch + 2, 3)
    outputs: np.ndarray  # (patch + 2, patch)


@transparent_jit  # so that layers of one shape are traced once
def convolve_3x3(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolve NHWC `x` with an HWIO `kernel` at stride 1, keeping the size."""
    return _convolve_samples(x, _transform_kernel(kernel, _plan(x.shape[1])))


@jax.custom_batching.custom_vmap
def _convolve_samples(x: jax.Array, transformed_kernel: jax.Array) -> jax.Array:
    return _convolve(x, transformed_kernel, _plan(x.shape[1]))


@_convolve_samples.def_vmap
def _samples_as_batch(
    size: int, mapped: list[bool], x: jax.Array, kernel: jax.Array
) -> tuple[jax.Array, bool]:
    """Under `vmap`, fold the mapped axis into the batch. That saves two transposes."""
    if mapped[1]:
        return jax.vmap(_convolve_samples.fun, (0 if mapped[0] else None, 0))(x, kernel), True
    y = _convolve_samples(lax.collapse(x, 0, 2), kernel)
    return y.reshape(size, -1, *y.shape[1:]), True


def trainable_3x3(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`convolve_3x3` for large batches, with a gradient in the same style."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty:
        return _in_tiles(x, kernel)
    # Each device loops over the tiles of its own share of the batch.
    split, whole = jax.sharding.PartitionSpec(mesh.axis_names), jax.sharding.PartitionSpec()
    on_each = jax.shard_map(_in_tiles, in_specs=(split, whole), out_specs=split, check_vma=False)
    return on_each(jnp.pad(x, [(0, -len(x) % mesh.size), (0, 0), (0, 0), (0, 0)]), kernel)[: len(x)]


@jax.custom_vjp
def _in_tiles(x: jax.Array, kernel: jax.Array) -> jax.Array:
    plan, size = _plan(x.shape[1]), _tile_size(x, kernel)
    transformed = _transform_kernel(kernel, plan)

    def one_tile(index: jax.Array, y: jax.Array) -> jax.Array:
        tile = lax.dynamic_slice_in_dim(x, index * size, size)
        return lax.dynamic_update_slice_in_dim(
            y, _convolve(tile, transformed, plan), index * size, 0
        )

    return lax.fori_loop(0, len(x) // size, one_tile, jnp.empty((*x.shape[:3], kernel.shape[3])))


def _backward(saved: tuple[jax.Array, jax.Array], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Both gradients are convolutions of `dy`, so they share its transform."""
    x, kernel = saved
    plan, size = _plan(x.shape[1]), _tile_size(x, kernel)
    transformed = _transform_kernel(_reverse(kernel), plan)

    def one_tile(
        index: jax.Array, so_far: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        x_tile, dy_tile = (lax.dynamic_slice_in_dim(whole, index * size, size) for whole in (x, dy))
        spread_dy = _spread(dy_tile, plan.inputs, plan.patch, kernel.dtype)
        spread_x = _spread(x_tile, plan.outputs, plan.patch, kernel.dtype)
        dx_tile = _gather(_product("tpo,toi->tpi", spread_dy, transformed), plan, x_tile.shape)
        pairs = _product("tpo,tpi->toi", spread_dy, spread_x)
        dx, total = so_far
        return lax.dynamic_update_slice_in_dim(dx, dx_tile, index * size, 0), total + pairs

    start = jnp.empty_like(x), jnp.zeros(transformed.shape)
    dx, total = lax.fori_loop(0, len(x) // size, one_tile, start)
    dkernel = _along_both_axes(plan.kernel.T, total).reshape(3, 3, *total.shape[1:])
    return dx, _reverse(dkernel).astype(kernel.dtype)


_in_tiles.defvjp(lambda x, kernel: (_in_tiles(x, kernel), (x, kernel)), _backward)


def _reverse(kernel: jax.Array) -> jax.Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _tile_size(x: jax.Array, kernel: jax.Array) -> int:
    """Images at a time: few enough for the cache, and enough to repay reading the kernel."""
    patch = _plan(x.shape[1]).patch
    windows = math.ceil(x.shape[1] / patch) * math.ceil(x.shape[2] / patch)
    most = max(1, max(64, min(kernel.shape[2:])) // windows)
    return max(size for size in range(1, most + 1) if len(x) % size == 0)


def _convolve(x: jax.Array, transformed_kernel: jax.Array, plan: _Plan) -> jax.Array:
    spread = _spread(x, plan.inputs, plan.patch, transformed_kernel.dtype)
    return _gather(_product("tpi,tio->tpo", spread, transformed_kernel), plan, x.shape)


def _product(indices: str, left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.einsum(indices, left, right, preferred_element_type=jnp.float32)


@functools.cache
def _plan(height: int) -> _Plan:
    patch = min(_POINTS, key=lambda patch: math.ceil(height / patch) * (patch + 2))
    points = np.array(_POINTS[patch], float)

    def evaluation(terms: int) -> np.ndarray:
        """A polynomial's values at the points, then at infinity."""
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    # Interpolation divides by these gaps. The kernel's matrix does that, so that the activations'
    # matrix holds only short fractions, which float32 represents exactly.
    gaps = np.abs(points[:, None] - points + np.eye(patch + 1)).prod(axis=1)
    scale = np.append(gaps, 1)[:, None]
    inputs = np.round(np.linalg.inv(evaluation(patch + 2)).T * scale, 10)
    return _Plan(patch, inputs, evaluation(3) / scale, evaluation(patch))


def _transform_kernel(kernel: jax.Array, plan: _Plan) -> jax.Array:
    return _along_both_axes(plan.kernel, lax.collapse(kernel, 0, 2)).astype(kernel.dtype)


def _along_both_axes(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    return jnp.tensordot(np.kron(matrix, matrix).astype(np.float32), x, 1)


def _spread(x: jax.Array, matrix: np.ndarray, patch: int, dtype: DTypeLike) -> jax.Array:
    """Apply `matrix` along both axes of every window. Returns (points, windows, channels)."""
    window = matrix.shape[1]
    border = (window - patch) // 2
    padding = [(border, border + -size % patch) for size in x.shape[1:3]]
    x = lax.optimization_barrier(jnp.pad(x, [(0, 0), *padding, (0, 0)]))
    # The first pass mixes the columns. It adds a leading axis, so in the second axis 2 is the rows.
    # Only the second pass rounds to `dtype`.
    for rounded in (jnp.float32, dtype):
        last = x.shape[2] - window + 1
        parts = [lax.slice_in_dim(x, i, i + last, patch, axis=2) for i in range(window)]
        x = _mix(matrix, parts, 0, rounded)
    return x.reshape(len(matrix) ** 2, -1, x.shape[-1])


def _gather(products: jax.Array, plan: _Plan, shape: Sequence[int]) -> jax.Array:
    count, height, width, _ = shape
    rows, columns = math.ceil(height / plan.patch), math.ceil(width / plan.patch)
    y = products.reshape(plan.patch + 2, plan.patch + 2, count, rows, columns, -1)
    y = _mix(plan.outputs.T, jnp.unstack(y, axis=1), 4)
    y = _mix(plan.outputs.T, jnp.unstack(y), 2)
    return y.reshape(count, rows * plan.patch, columns * plan.patch, -1)[:, :height, :width]


def _mix(
    matrix: np.ndarray, parts: Sequence[jax.Array], axis: int, dtype: DTypeLike = jnp.float32
) -> jax.Array:
    """Stack the combinations of `parts` that the rows of a small, sparse `matrix` give."""
    rows = [
        functools.reduce(
            jnp.add,
            [float(weight) * part for weight, part in zip(row, parts, strict=True) if weight],
        ).astype(dtype)
        for row in matrix
    ]
    # Fused into its consumer, each sum would be computed again for every use.
    return lax.optimization_barrier(jnp.stack(rows, axis))
