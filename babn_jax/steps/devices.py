"""Where arrays live."""

from typing import Any

import jax
import numpy as np


def batch_mesh(devices: list[Any] | None = None) -> jax.sharding.Mesh:
    """A one-axis mesh, by default over every device of every host."""
    grid = np.array(devices or jax.devices())
    return jax.sharding.Mesh(grid, ("batch",), axis_types=(jax.sharding.AxisType.Auto,))


def replicate(tree: Any, mesh: jax.sharding.Mesh) -> Any:
    """Copy values that every host holds alike to every device of `mesh`."""
    whole = jax.NamedSharding(mesh, jax.sharding.PartitionSpec())
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(np.shape(x), whole, lambda _: np.asarray(x)), tree
    )
