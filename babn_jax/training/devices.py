"""Where arrays live."""

from collections.abc import Sequence
from typing import TypeVar

import jax
import numpy as np

Tree = TypeVar("Tree")


def batch_mesh(devices: Sequence[jax.Device] | None = None) -> jax.sharding.Mesh:
    """A one-axis mesh, by default over every device of every host."""
    grid = np.array(devices or jax.devices())
    return jax.sharding.Mesh(grid, ("batch",), axis_types=(jax.sharding.AxisType.Auto,))


def replicate(tree: Tree, mesh: jax.sharding.Mesh) -> Tree:
    """Copy values that every host holds alike to every device of `mesh`."""
    whole = jax.NamedSharding(mesh, jax.sharding.PartitionSpec())
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(np.shape(x), whole, lambda _: np.asarray(x)), tree
    )
