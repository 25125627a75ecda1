"""The rules of `babn_jax.uncertainty.branches`."""

from babn_jax.uncertainty.branches import RULES, Selection, select_branch

__all__ = ["RULES", "Selection", "select_branch"]
