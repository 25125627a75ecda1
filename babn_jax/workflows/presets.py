"""The same as `babn_jax.load_config`."""

from babn_jax.config_files import load_config

__all__ = ["load_config"]
