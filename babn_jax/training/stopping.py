"""Turning Ctrl-C and SIGTERM into a stop between two steps, which is the same on every host."""

import contextlib
import itertools
import signal
import threading
from collections.abc import Callable, Iterator

import jax
from jax.experimental import multihost_utils

_QUESTIONS = itertools.count()  # JAX's protocol wants consecutive numbers, for the process's life


@contextlib.contextmanager
def deferred_stop() -> Iterator[Callable[[], bool]]:
    """Yield `should_stop()`, which every host asks once a step. A second Ctrl-C stops at once."""
    asked, on_several_hosts = threading.Event(), jax.process_count() > 1

    def request(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()
        if on_several_hosts:
            signal.raise_signal(signal.SIGTERM)

    def agreed() -> bool:
        return multihost_utils.reached_preemption_sync_point(next(_QUESTIONS))

    # A host that stopped alone would leave the others waiting for its gradients. In a cluster JAX
    # has its own handler for SIGTERM, which tells them all and picks a step that none has passed.
    signals = [signal.SIGINT] if on_several_hosts else [signal.SIGINT, signal.SIGTERM]
    may_handle = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, request) for number in signals if may_handle}
    try:
        yield agreed if on_several_hosts else asked.is_set
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
