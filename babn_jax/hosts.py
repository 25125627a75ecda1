"""Joining several hosts into one JAX cluster, and waiting for one another."""

import os
import warnings
from typing import NamedTuple

import jax
from jax.experimental import multihost_utils

from babn_jax.errors import BabnError


class Cluster(NamedTuple):
    """Where this process stands among several hosts. With all three `None`, JAX detects that."""

    coordinator: str | None = None
    """`HOST:PORT` of process 0, which listens on that address alone."""
    num_processes: int | None = None
    process_id: int | None = None


def join(cluster: Cluster) -> None:
    address = cluster.coordinator or _address_from_slurm()
    # Under Slurm JAX gives each process one GPU, which is right only where they share a host.
    # To JAX an empty list means all of the host's devices.
    all_devices = _alone_on_slurm_host() and "JAX_LOCAL_DEVICE_IDS" not in os.environ
    try:
        jax.distributed.initialize(
            address,
            cluster.num_processes,
            cluster.process_id,
            local_device_ids=[] if all_devices else None,
            coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", address),
        )
    except (ValueError, RuntimeError) as error:
        raise BabnError(f"Cannot join the cluster: {error}") from error


def wait_for_all_hosts(event: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(event)


def _alone_on_slurm_host() -> bool:
    hosts = os.environ.get("SLURM_STEP_NUM_NODES") or os.environ.get("SLURM_NNODES")
    return hosts is not None and hosts == os.environ.get("SLURM_NTASKS")


def _address_from_slurm() -> str | None:
    """The address that JAX would choose. It has no public call for it, so this leans on internals."""
    if "SLURM_STEP_NODELIST" not in os.environ or "JAX_COORDINATOR_ADDRESS" in os.environ:
        return os.environ.get("JAX_COORDINATOR_ADDRESS")
    try:
        from jax._src.clusters import ClusterEnv

        address, *_ = ClusterEnv.auto_detect_unset_distributed_params(None, 1, 0, [], "slurm", None)
    except (ImportError, AttributeError, TypeError):
        warnings.warn(
            f"With JAX {jax.__version__} the coordinator listens on every interface. "
            "Name its address with --coordinator to prevent that.",
            stacklevel=2,
        )
        return None
    return address
