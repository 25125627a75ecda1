"""Huge pages for training on Linux.

A deep model's step maps gigabytes afresh, and faulting those in 4 KiB at a time takes half of
its time on a CPU. glibc reads the setting only when a process starts.
"""

import os
import sys
from pathlib import Path

HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def restart_with_huge_pages() -> None:
    """Start again in the same process, unless a user has chosen tunables or embeds the command."""
    is_command = sys.orig_argv[1:] == sys.argv and Path(sys.argv[0]).name in ("babn", "train.py")
    if is_command and sys.platform == "linux" and HUGE_PAGES.keys().isdisjoint(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | HUGE_PAGES)
