"""Keeping a frozen trunk's weights out of the train step, which would only carry them along."""

from typing import NamedTuple

from flax.traverse_util import flatten_dict, unflatten_dict

from babn_jax.models.abn import ABN, Variables


class Parts(NamedTuple):
    fixed: Variables  # those that `fixed_features` reads
    rest: Variables


def split_fixed(model: ABN, variables: Variables) -> Parts:
    flat = flatten_dict(variables)
    fixed = {path: value for path, value in flat.items() if model.is_fixed("/".join(path[1:]))}
    rest = {path: value for path, value in flat.items() if path not in fixed}
    return Parts(unflatten_dict(fixed), unflatten_dict(rest))


def merge(first: Variables, second: Variables) -> Variables:
    return unflatten_dict(flatten_dict(first) | flatten_dict(second))
