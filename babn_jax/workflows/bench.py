"""The same as `babn_jax.bench.bench`."""

from babn_jax.bench import bench

__all__ = ["bench"]
