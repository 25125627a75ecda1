"""The training loop: progress, the log, checkpoints and a clean stop. It knows no model."""

import collections
import contextlib
import json
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from babn_jax.console import progress, say
from babn_jax.errors import BabnError
from babn_jax.files import write_bytes
from babn_jax.runs.arrays import load_arrays, restore, save_arrays
from babn_jax.runs.folder import CHECKPOINT, EVENTS, LOG
from babn_jax.training.devices import replicate
from babn_jax.training.steps import Metrics, TrainState

Call = Callable[[TrainState], tuple[TrainState, Metrics]]


class Job(NamedTuple):
    """All that the loop needs to train one model."""

    state: TrainState
    calls: Callable[[int], Iterator[Call]]  # the compiled calls that remain after a given step
    mesh: jax.sharding.Mesh
    total_steps: int
    batch_size: int
    epoch_size: int
    steps_per_call: int = 1
    work: Callable[[int], float] = float  # the relative cost of the first n steps


def run_job(job: Job, folder: Path, checkpoint_seconds: float) -> Any:
    """Train from the folder's checkpoint, if it has one, and return the model's variables."""
    state, checkpoint = job.state, folder / CHECKPOINT
    if checkpoint.exists():
        saved = load_arrays(checkpoint, " Delete it to train from the start.")
        state = restore(state, saved, checkpoint)
        say(f"Resuming from step {int(state.step)}")
    step = int(state.step)
    if jax.process_count() > 1:
        _check_same_step(step)
    state, leads = replicate(state, job.mesh), jax.process_index() == 0
    # An accelerator works through a queue of steps while Python looks at older results.
    lag = 0 if jax.default_backend() == "cpu" else 8
    queue: collections.deque[tuple[int, Metrics]] = collections.deque()
    saved_at = time.monotonic()

    with (
        _deferred_stop() as stop,
        progress("Training", job.total_steps, step, job.work) as show,
        contextlib.closing(_Log(folder if leads else None, job, step)) as log,
    ):
        for call in job.calls(step):
            state, metrics = call(state)
            step += job.steps_per_call
            queue.append((step, metrics))
            due = time.monotonic() - saved_at >= checkpoint_seconds
            saving = due or stop.is_set() or step >= job.total_steps
            while len(queue) > (0 if saving else lag):
                show(step, log.add(*queue.popleft()))
            if saving and leads:
                on_host = jax.device_get(state)
                if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(on_host)):
                    raise _diverged("weights", step)
                save_arrays(checkpoint, on_host)
                saved_at = time.monotonic()
            if saving and stop.is_set():
                say(f"Stopped at step {step}. The same command resumes.")
                raise KeyboardInterrupt
        say(log.summary())
    return jax.device_get(state.variables)


def _check_same_step(step: int) -> None:
    if len(set(multihost_utils.process_allgather(np.int32(step)).tolist())) > 1:
        raise BabnError("The hosts found different checkpoints. They must share the run folder.")


def _diverged(what: str, step: int) -> BabnError:
    return BabnError(
        f"Training diverged: non-finite {what} at step {step}. The last good checkpoint, if any, "
        "is kept. Try a lower train.learning_rate in a new run folder."
    )


@contextlib.contextmanager
def _deferred_stop() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into a request to save and stop. A second one stops at once."""
    stop = threading.Event()

    def request(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    signals = (
        (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    before = {number: signal.signal(number, request) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Log:
    """Writes the mean metrics of each stretch of steps as JSON lines and TensorBoard events."""

    def __init__(self, folder: Path | None, job: Job, step: int) -> None:
        self._job, self._step, self._since = job, step, time.monotonic()
        self._interval = max(min(50, job.epoch_size // job.batch_size), job.total_steps // 1000, 1)
        self._recent: list[dict[str, float]] = []
        self._last: dict[str, float] = {"seconds": 0.0}
        self._path = folder and folder / LOG
        if folder:
            from tensorboardX.event_file_writer import EventsWriter

            self._forget_after(folder / LOG, step)
            (folder / EVENTS).mkdir(exist_ok=True)
            self._events = EventsWriter(str(folder / EVENTS / "events"))

    def _forget_after(self, path: Path, step: int) -> None:
        """Drop what a killed run logged after its checkpoint, which may end in half a line."""
        kept = []
        for line in path.read_bytes().splitlines(keepends=True) if path.exists() else ():
            with contextlib.suppress(ValueError):
                if line.endswith(b"\n") and (record := json.loads(line))["step"] <= step:
                    kept.append(line)
                    self._last = record
        write_bytes(path, b"".join(kept))

    def add(self, step: int, metrics: Metrics) -> str:
        """Record one call's metrics, and return a line of progress."""
        self._recent.append({name: float(value) for name, value in jax.device_get(metrics).items()})
        if not np.isfinite(self._recent[-1]["loss"]):
            raise _diverged("loss", step)
        means = {name: float(np.mean([each[name] for each in self._recent])) for name in metrics}
        now, job = time.monotonic(), self._job
        rate = (step - self._step) * job.batch_size / max(now - self._since, 1e-6)
        epoch = step * job.batch_size / job.epoch_size
        if step - self._step >= self._interval or step >= job.total_steps:
            seconds = self._last["seconds"] + now - self._since
            record = {"epoch": epoch, **means, "examples_per_second": rate, "seconds": seconds}
            self._write(step, {name: round(value, 5) for name, value in record.items()})
            self._step, self._since, self._recent = step, now, []
        return f"epoch {epoch:.1f}, loss {means['loss']:.3f}, {rate:,.0f} examples/s"

    def _write(self, step: int, record: dict[str, float]) -> None:
        self._last = {"step": step, **record}
        if self._path:
            from tensorboardX.proto.event_pb2 import Event
            from tensorboardX.summary import scalar

            with self._path.open("a") as file:
                file.write(json.dumps(self._last) + "\n")
            for name, value in record.items():
                self._events.write_event(
                    Event(wall_time=time.time(), step=step, summary=scalar(name, value))
                )
            self._events.flush()

    def summary(self) -> str:
        loss = f", last loss {self._last['loss']:.3f}" if "loss" in self._last else ""
        return f"Trained {self._job.total_steps} steps in {self._last['seconds']:.0f} s{loss}."

    def close(self) -> None:
        if self._path:
            self._events.close()
