"""What each parameter is, so that an optimiser can treat it rightly without knowing the model."""

import enum
from collections.abc import Callable, Collection
from typing import Any

import jax
from chex import ArrayTree


class Role(enum.Enum):
    """What an optimiser needs to know of a parameter."""

    KERNEL = enum.auto()
    """The weights of a convolution or a linear layer."""
    NORMALISED_KERNEL = enum.auto()
    """A kernel that batch norm follows directly, so that its size has no effect."""
    VECTOR = enum.auto()
    """A bias, a norm's scale, or anything else that is not a linear map."""
    FROZEN = enum.auto()
    """It keeps its starting value."""
    PRETRAINED = enum.auto()
    """It has been trained on far more data, so it learns by AdamW, at a hundredth of the rate."""
    HEAD_KERNEL = enum.auto()
    """A kernel of the attention head or the classifier."""
    HEAD_VECTOR = enum.auto()
    """A bias or a scale of the attention head or the classifier."""
    MAP_KERNEL = enum.auto()
    """The kernel that draws the attention map."""
    MAP_SCALE = enum.auto()
    """The scale of the batch norm after that kernel."""


Roles = dict[str, Role]
"""By the parameter's path, such as `trunk/blocks_0/conv/kernel`."""
AssignRoles = Callable[[Collection[str]], Roles]


def usual_roles(names: Collection[str]) -> Roles:
    """Tell the roles from the names that Flax's layers, and `Conv`, give their parameters.

    Examples:
        >>> roles = usual_roles(["dense/kernel", "conv/kernel", "conv/norm/scale"])
        >>> [role.name for role in roles.values()]
        ['KERNEL', 'NORMALISED_KERNEL', 'VECTOR']
    """
    known = set(names)

    def role(name: str) -> Role:
        layer, _, leaf = name.rpartition("/")
        if leaf != "kernel":
            return Role.VECTOR
        return Role.NORMALISED_KERNEL if f"{layer}/norm/scale" in known else Role.KERNEL

    return {name: role(name) for name in names}


def map_with_roles(function: Callable[..., object], roles: Roles, *trees: ArrayTree) -> Any:
    """Like `jax.tree.map` over parameters, with each one's role as the first argument."""

    def at(path: jax.tree_util.KeyPath, *leaves: object) -> object:
        return function(roles[jax.tree_util.keystr(path, simple=True, separator="/")], *leaves)

    return jax.tree.map_with_path(at, *trees)
