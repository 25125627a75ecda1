"""The same as `babn_jax.evaluation_examples`."""

from babn_jax.tasks.pictures.examples import evaluation_examples

__all__ = ["evaluation_examples"]
