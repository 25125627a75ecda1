"""The weights of an ensemble. They hold each member's own, and a frozen trunk once for all."""

from collections.abc import Sequence
from typing import cast

import jax
import numpy as np

from babn_jax.models.abn import ABN, Outputs, Variables
from babn_jax.tasks.pictures.parts import merge, split_fixed

_MEMBERS = "members"


def is_ensemble(variables: Variables) -> bool:
    return _MEMBERS in variables


def members_of(variables: Variables) -> list[Variables]:
    """What `model.apply` takes, for each member. A single run is its own only member."""
    if not is_ensemble(variables):
        return [variables]
    shared, own = {k: v for k, v in variables.items() if k != _MEMBERS}, variables[_MEMBERS]
    return [merge(shared, own[str(number)]) for number in range(len(own))]


def as_ensemble(model: ABN, members: Sequence[Variables]) -> Variables:
    parts = [split_fixed(model, member) for member in members]
    return {**parts[0].fixed, _MEMBERS: {str(n): each.rest for n, each in enumerate(parts)}}


def mean_outputs(model: ABN, variables: Variables, inputs: jax.Array) -> Outputs:
    outputs = [model.apply(member, inputs) for member in members_of(variables)]
    return cast(Outputs, jax.tree.map(lambda *each: sum(each) / len(each), *outputs))


def readout_of(model: ABN, variables: Variables) -> jax.Array | np.ndarray:
    """The members of an ensemble have applied their own already."""
    if is_ensemble(variables):
        return np.eye(model.num_classes, dtype=np.float32)
    return model.readout(variables)
