"""The same as `babn_jax.set_up`."""

from babn_jax.process import set_up

__all__ = ["set_up"]
