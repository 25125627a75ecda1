"""Where arrays live."""

from typing import Any

import jax
import numpy as np

from babn_jax.xla.tiling import usable_cores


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


def compiler_options(mesh: jax.sharding.Mesh) -> dict[str, Any]:
    """Where each CPU core is a device, keep its work on one thread, or the devices stall each other."""
    if jax.default_backend() != "cpu" or len(mesh.local_devices) < usable_cores():
        return {}
    return {
        "xla_cpu_multi_thread_eigen": False,
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    }
