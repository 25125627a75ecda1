"""Settings of glibc's allocator, for a CPU. Both are made before JAX starts, so this imports none.

XLA asks the system for a step's scratch space afresh at every step, and the page faults that follow
cost 10 to 35% of the time, and half of it for a deep model.
"""

import ctypes
import os
import platform
import sys
from pathlib import Path

from babn_jax.xla.switch import expected_platform, is_tuned

HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory(backend: str | None = None) -> None:
    """Make the allocator keep freed buffers for reuse, and not return them to the system."""
    if is_tuned(expected_platform(backend)) and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        # Buffers over 256 MiB are still returned. Kept, they fragment the heap, which then grows
        # to ten times a step's needs.
        libc.mallopt(_M_MMAP_THRESHOLD, 2**28)
        libc.mallopt(_M_ARENA_MAX, 1)  # one heap for all threads
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def restart_with_huge_pages(backend: str | None = None) -> None:
    """Replace this process by itself with huge pages on, which glibc reads only at start-up.

    A program that embeds the command is not restarted, and a user's own tunables are respected.
    """
    is_command = sys.orig_argv[1:] == sys.argv and Path(sys.argv[0]).name in ("babn", "train.py")
    is_open = sys.platform == "linux" and HUGE_PAGES.keys().isdisjoint(os.environ)
    if is_command and is_open and is_tuned(expected_platform(backend)):
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | HUGE_PAGES)
