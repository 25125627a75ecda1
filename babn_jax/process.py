"""Settings for the whole process, which the commands apply before JAX starts."""

import ctypes
import os
import platform
from typing import NamedTuple

import jax

from babn_jax.console import console, say
from babn_jax.errors import BabnError
from babn_jax.files import cache_folder
from babn_jax.xla.tiling import usable_cores

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class Cluster(NamedTuple):
    """Where this process stands among several hosts. All None lets JAX detect the cluster."""

    coordinator: str | None
    num_processes: int | None
    process_id: int | None


def set_up(
    backend: str | None = None, cluster: Cluster | None = None, split_cpu: bool = False
) -> None:
    """Choose the backend, switch the compilation cache on, and print where the work will run.

    Args:
        split_cpu: Treat each core as a device. Training is up to 1.5 times as fast that way.
    """
    keep_freed_memory()  # before JAX starts its threads, which would take arenas of their own
    if backend:
        jax.config.update("jax_platforms", {"gpu": "cuda"}.get(backend, backend))
    chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get(
        "XLA_FLAGS", ""
    )
    if split_cpu and not chosen:
        jax.config.update("jax_num_cpu_devices", min(usable_cores(), 8))
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if cluster:
        try:
            jax.distributed.initialize(*cluster)
        except (ValueError, RuntimeError) as error:
            raise BabnError(f"Cannot join the cluster: {error}") from error
    try:
        jax.devices()
    except (RuntimeError, AssertionError) as error:
        raise BabnError(
            f"JAX cannot use the backend '{backend or os.environ.get('JAX_PLATFORMS')}'. "
            "An accelerator needs its extra: babn-jax[cuda12], [cuda13] or [tpu]."
        ) from error
    console.quiet = console.quiet or jax.process_index() > 0
    say(f"Backend: {describe_backend()}")


def describe_backend() -> str:
    devices = jax.devices()
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    kind = f"{usable_cores()} cores" if devices[0].platform == "cpu" else devices[0].device_kind
    return f"{devices[0].platform}, {len(devices)} device{'s' * (len(devices) > 1)}{hosts} ({kind})"


def keep_freed_memory() -> None:
    """Make glibc reuse large buffers. Mapping them afresh at each step costs 10 to 35% of the time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        # Larger buffers are still mapped. An aligned block does not fit the hole that its twin
        # left, so the heap comes to hold ten or more copies of a step's scratch space.
        libc.mallopt(_M_MMAP_THRESHOLD, 2**28)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
