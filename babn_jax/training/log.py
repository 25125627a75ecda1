"""The training log: the mean metrics of each stretch of steps, as JSON lines and for TensorBoard."""

import contextlib
import json
import time
from pathlib import Path

import numpy as np

from babn_jax.files import write_bytes
from babn_jax.runs.folder import EVENTS, LOG
from babn_jax.training.job import Job


class Log:
    """Without a folder it writes nothing."""

    def __init__(self, folder: Path | None, job: Job, step: int) -> None:
        self._length, self._epoch_size = job.length, job.epoch_size
        self._step, self._since = step, time.monotonic()
        steps_an_epoch = job.epoch_size // job.length.batch_size
        self._interval = max(min(50, steps_an_epoch), job.length.steps // 1000, 1)
        self._recent: list[dict[str, float]] = []
        self._last: dict[str, float] = {"seconds": 0.0}
        self._path = folder and folder / LOG
        if folder:
            from tensorboardX import SummaryWriter

            self._forget_after(folder / LOG, step)
            # Absolute, or a folder named like `s3:` would be taken for a bucket.
            self._events = SummaryWriter(str((folder / EVENTS).absolute()), flush_secs=10)

    def add(self, step: int, metrics: dict[str, float]) -> str:
        """Record one call's metrics, and return a line of progress."""
        self._recent.append(metrics)
        means = {name: float(np.mean([each[name] for each in self._recent])) for name in metrics}
        now, size = time.monotonic(), self._length.batch_size
        rate = (step - self._step) * size / max(now - self._since, 1e-6)
        epoch = step * size / self._epoch_size
        if step - self._step >= self._interval or step >= self._length.steps:
            seconds = self._last["seconds"] + now - self._since
            record = {"epoch": epoch, **means, "examples_per_second": rate, "seconds": seconds}
            self._write(step, {name: round(value, 5) for name, value in record.items()})
            self._step, self._since, self._recent = step, now, []
        return f"epoch {epoch:.1f}, loss {means['loss']:.3f}, {rate:,.0f} examples/s"

    def summary(self) -> str:
        loss = f", last loss {self._last['loss']:.3f}" if "loss" in self._last else ""
        return f"Trained {self._length.steps} steps in {self._last['seconds']:.0f} s{loss}."

    def close(self) -> None:
        if self._path:
            self._events.close()

    def _forget_after(self, path: Path, step: int) -> None:
        """Drop what a killed run logged after its checkpoint, which may end in half a line."""
        kept = []
        for line in path.read_bytes().splitlines(keepends=True) if path.exists() else ():
            with contextlib.suppress(ValueError):
                if line.endswith(b"\n") and (record := json.loads(line))["step"] <= step:
                    kept.append(line)
                    self._last = record
        write_bytes(path, b"".join(kept))

    def _write(self, step: int, record: dict[str, float]) -> None:
        self._last = {"step": step, **record}
        if self._path:
            with self._path.open("a") as file:
                file.write(json.dumps(self._last) + "\n")
            for name, value in record.items():
                self._events.add_scalar(name, value, step)
