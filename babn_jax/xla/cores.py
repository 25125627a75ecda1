"""Treating each CPU core as a device, which trains up to 1.5 times as fast as XLA's own threads."""

import contextlib
import os

import jax

from babn_jax.xla.switch import expected_platform, is_tuned

_MAX_DEVICES = 8


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def make_cores_devices(backend: str | None = None) -> None:
    """Call this before JAX starts. A number of devices that the user chose is kept."""
    in_flags = "device_count" in os.environ.get("XLA_FLAGS", "")
    chosen = in_flags or jax.config.values["jax_num_cpu_devices"] > 0
    if is_tuned(expected_platform(backend)) and not chosen:
        with contextlib.suppress(RuntimeError):  # too late, if a config file has used JAX
            jax.config.update("jax_num_cpu_devices", min(usable_cores(), _MAX_DEVICES))


def compiler_options(mesh: jax.sharding.Mesh) -> dict[str, bool | str]:
    """Where each core is a device, keep its work on one thread, or the devices stall each other."""
    if not is_tuned(jax.default_backend()) or len(mesh.local_devices) < usable_cores():
        return {}
    return {
        "xla_cpu_multi_thread_eigen": False,
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    }
