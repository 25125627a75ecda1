"""Convolution as one bfloat16 matrix product, for CPUs.

XLA has fast bfloat16 kernels for products but not for convolutions. Copying all nine taps of
a 3x3 window costs more than the product does. So only a row's taps are copied, the product
gives a partial result for each row of the kernel, and the next layer's loop adds those up.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

Offsets = tuple[tuple[int, int], ...]


class _Plan(NamedTuple):
    input_offsets: Offsets  # taps copied side by side before the product
    output_offsets: Offsets  # taps added up after it
    stride: int
    size: tuple[int, int]


def convolve_by_product(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Convolve NHWC `x` with a square HWIO `kernel`, accumulating in float32."""
    side, _, inputs, outputs = kernel.shape
    reach = range(-((side - 1) // 2), side // 2 + 1)
    # Partial results are float32 and `outputs` wide, so they pay only for a narrow output.
    if stride == 1 and outputs <= 2 * inputs:
        before, after = tuple((0, j) for j in reach), tuple((i, 0) for i in reach)
        kernel = kernel.transpose(1, 2, 0, 3)
    else:
        before, after = tuple((i, j) for i in reach for j in reach), ((0, 0),)
    matrix = kernel.reshape(len(before) * inputs, -1).astype(jnp.bfloat16)
    run = functools.partial(_convolve, _Plan(before, after, stride, (x.shape[1], x.shape[2])))
    mesh = jax.sharding.get_abstract_mesh()
    if not mesh.empty:
        P = jax.sharding.PartitionSpec
        run = jax.shard_map(run, in_specs=(P("batch"), P()), out_specs=P("batch"), check_vma=False)
    return run(x, matrix)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _convolve(plan: _Plan, x: jax.Array, matrix: jax.Array) -> jax.Array:
    taps = _side_by_side(x, plan.input_offsets, plan.stride)
    return _add_up(_product(taps, matrix), plan.output_offsets)

import os
ROWS=int(os.environ.get("ROWS",1024)); MODE=os.environ.get("MODE","")
def _tiles(x, rows_per_image, matrix):
    most = max(1, (ROWS * (1 if matrix.size < 2**17 else 4)) // rows_per_image)
    size = max(d for d in range(1, most + 1) if len(x) % d == 0)
    return x.reshape(-1, size, *x.shape[1:])


def _forward(plan: _Plan, x: jax.Array, matrix: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    x = _tiles(x.astype(jnp.bfloat16), x.shape[1] * x.shape[2] // plan.stride**2, matrix)
    x = lax.bitcast_convert_type(x, jnp.uint16)
    y = lax.map(lambda tile: _convolve.fun(plan, lax.bitcast_convert_type(tile, jnp.bfloat16), matrix), x)
    return lax.collapse(y, 0, 2), (x, matrix)


def _backward(plan: _Plan, saved: tuple[jax.Array, ...], dy: jax.Array) -> tuple[jax.Array, jax.Array]:
    # Copying taps and adding them up are each other's transposes.
    x, matrix = saved
    transposed = _transpose(matrix)
    narrow = matrix.shape[0] <= matrix.shape[1]
    def spread(dy):
        return _side_by_side(dy, _reverse(plan.output_offsets), 1)
    def to_input(dy):
        partial = _product(spread(dy), transposed)
        if plan.stride > 1:
            gaps = [(0, (size - 1) % plan.stride, plan.stride - 1) for size in plan.size]
            partial = lax.pad(partial, 0.0, [(0, 0, 0), *gaps, (0, 0, 0)])
        return _add_up(partial, _reverse(plan.input_offsets))
    def to_matrix(total, tile):
        x, dy = tile
        taps = _side_by_side(lax.bitcast_convert_type(x, jnp.bfloat16), plan.input_offsets, plan.stride)
        taps, dy = lax.collapse(taps, 0, 3), lax.collapse(spread(dy), 0, 3)
        return total + (_product(_transpose(taps), dy) if narrow else _product(_transpose(dy), taps)), None
    dy = dy.reshape(*x.shape[:2], *dy.shape[1:])
    z = jnp.zeros(matrix.shape if narrow else matrix.shape[::-1])
    if "one" in MODE:
        dm, dx = lax.scan(lambda c,t:(to_matrix(c,t)[0],to_input(t[1])), z, (x,dy))
    else:
        dm = lax.scan(to_matrix, z, (x, dy))[0]; dx = lax.map(to_input, dy)
    return lax.collapse(dx, 0, 2), (lambda d: d if narrow else d.T)(lax.optimization_barrier(dm.reshape(-1)).reshape(dm.shape)).astype(jnp.bfloat16)


_convolve.defvjp(_forward, _backward)


def _product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.dot(a, b, preferred_element_type=jnp.float32)


def _transpose(matrix: jax.Array) -> jax.Array:
    import math
    bits = lax.bitcast_convert_type(matrix, jnp.uint16)
    ob=lax.optimization_barrier
    if "two" in MODE:
        bits=ob(bits.reshape(-1,math.gcd(len(bits),128),bits.shape[1]).swapaxes(1,2)).swapaxes(0,1)
    else: bits=bits.T
    return lax.bitcast_convert_type(ob(bits.reshape(-1)), jnp.bfloat16).reshape(matrix.shape[::-1])


def _side_by_side(x: jax.Array, offsets: Offsets, stride: int) -> jax.Array:
    """Concatenate shifted bfloat16 copies of `x` along its channels."""
    x = x.astype(jnp.bfloat16)
    if len(offsets) == 1:
        return x[:, ::stride, ::stride]
    # XLA widens bfloat16 to float32 even to move it; as integers it is copied as it is.
    bits = lax.optimization_barrier(lax.bitcast_convert_type(x, jnp.uint16))
    copies = [_shift(bits, offset)[:, ::stride, ::stride] for offset in offsets]
    return lax.bitcast_convert_type(jnp.concatenate(copies, axis=-1), jnp.bfloat16)


def _add_up(partial: jax.Array, offsets: Offsets) -> jax.Array:
    """Sum shifted, equally wide slices of the channels of `partial`."""
    width = partial.shape[-1] // len(offsets)
    parts = [partial[..., index * width : (index + 1) * width] for index in range(len(offsets))]
    return functools.reduce(jnp.add, map(_shift, parts, offsets))


def _shift(x: jax.Array, offset: tuple[int, int]) -> jax.Array:
    """Return y with y[:, h, w] = x[:, h + down, w + right], and zeros beyond the edge."""
    down, right = offset
    padding = [(0, 0, 0), (-down, down, 0), (-right, right, 0), (0, 0, 0)]
    return lax.pad(x, jnp.zeros((), x.dtype), padding) if down or right else x


def _reverse(offsets: Offsets) -> Offsets:
    return tuple((-down, -right) for down, right in offsets)
