"""Training a run from start to finish. Repeating the call resumes it."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from babn_jax.config import Config
from babn_jax.console import say, show_table
from babn_jax.data.sources import absolute, read_images
from babn_jax.data.splits import Splits, split
from babn_jax.data.tables.source import read_regression
from babn_jax.errors import BabnError, some
from babn_jax.files import write_json
from babn_jax.models.build import build_classifier
from babn_jax.runs import folder as files
from babn_jax.runs.arrays import save_arrays
from babn_jax.tasks.classification.calibration import calibrate
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.initial_weights import (
    initial_variables,
    keep_parents_data_in_training,
)
from babn_jax.tasks.classification.job import classification_job, regression_job
from babn_jax.tasks.loading import load
from babn_jax.tasks.regression.regressor import Regressor, calibrate_intervals
from babn_jax.training.loop import Job, run_job
from babn_jax.trust.gates import describe_bound

_MAX_CLASSES_SHOWN = 20


class _Task(NamedTuple):
    """What differs between classification and regression."""

    settings: files.Settings
    splits: Splits
    job: Callable[[], Job]
    calibrate: Callable[[Any], dict[str, np.ndarray]]
    inherited: frozenset[str] = frozenset()  # files that the starting weights were fitted on


def train(config: Config, workdir: str | os.PathLike[str]) -> Any:
    """Train, calibrate and save a run, and return it as `load` would."""
    workdir, leads = Path(workdir), jax.process_index() == 0
    config = config.replace({"data.sources": [absolute(source) for source in config.data.sources]})
    files.check_same_config(workdir, config)
    task = _regression(config) if config.is_regression else _classification(config, workdir)
    sizes = ", ".join(
        f"{len(part)} {name}" for name, part in task.splits._asdict().items() if len(part)
    )
    say(f"Examples: {sizes}")

    # Built before the folder is claimed, so that a mistake in it leaves no run behind.
    job = None if (workdir / files.CALIBRATION).exists() else task.job()
    with files.locked(workdir) if leads else contextlib.nullcontext():
        if leads:
            files.claim(workdir, task.settings)
        if job is None:
            say(f"The run in {workdir} is already finished.")
        else:
            variables = run_job(job, workdir, config.train.checkpoint_seconds)
            if leads:
                _finish(workdir, task, variables)
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("the run is saved")
    run = load(workdir)
    if isinstance(run, Classifier):
        _show_bound(run)
    say(f"The run is in {workdir}")
    return run


def _finish(workdir: Path, task: _Task, variables: Any) -> None:
    save_arrays(workdir / files.WEIGHTS, variables)
    if task.splits.train.digests is not None:
        seen = {
            name: part.digests.astype(str).tolist() for name, part in task.splits._asdict().items()
        }
        write_json(workdir / files.SEEN, seen | {"inherited": sorted(task.inherited)})
    # Written last: its presence marks the run as finished.
    save_arrays(workdir / files.CALIBRATION, task.calibrate(variables))
    (workdir / files.CHECKPOINT).unlink()


def _classification(config: Config, workdir: Path) -> _Task:
    dataset, inherited = keep_parents_data_in_training(read_images(config.data), config)
    splits = split(dataset, config.data, config.seed)
    if dropped := len(dataset.examples) - sum(map(len, splits)):
        say(f"Left out, as copies or group mates of test or validation images: {dropped} images")
    absent = np.setdiff1d(dataset.examples.targets, splits.train.targets)
    if len(absent) or len(dataset.class_names) < 2:
        raise BabnError(
            "Training needs two or more classes, each with images whose group is not held out. "
            f"Too few are left of: {some(dataset.class_names[label] for label in absent)}."
        )
    model = build_classifier(config.model, len(dataset.class_names))
    settings = files.Settings(
        config=config,
        class_names=dataset.class_names,
        data_fingerprint=splits.fingerprint(),
        notes=dataset.notes,
    )

    def job() -> Job:
        # A resumed run takes its weights from the checkpoint, and needs no network.
        fresh = (
            config.replace({"model.start_from": None})
            if (workdir / files.CHECKPOINT).exists()
            else config
        )
        variables = initial_variables(fresh, model, splits.train, dataset.class_names)
        return classification_job(config, model, variables, splits.train)

    return _Task(
        settings,
        splits,
        job,
        lambda variables: calibrate(Classifier(settings, variables, {}), splits),
        inherited,
    )


def _regression(config: Config) -> _Task:
    if config.model.start_from:
        raise BabnError("--start-from is for image classifiers. A table trains from scratch.")
    encoding, splits = read_regression(config)
    settings = files.Settings(
        config=config, encoding=encoding, data_fingerprint=splits.fingerprint()
    )
    return _Task(
        settings,
        splits,
        lambda: regression_job(config, encoding, splits.train),
        lambda variables: calibrate_intervals(Regressor(settings, variables, {}), splits),
    )


def _show_bound(run: Classifier) -> None:
    bound = run.gates.bound(run.config.predict.max_error)
    say("\n".join([describe_bound(bound, run.config.data.certification), *run.notes]))
    if bound.threshold is None:
        return
    counts = run.gates.by_class(bound, len(run.class_names))
    miss_rates = counts[:, 2] / counts[:, 0].clip(1)
    worst = np.sort(np.argsort(-miss_rates, kind="stable")[:_MAX_CLASSES_SHOWN])
    rows = [
        (run.class_names[k], *counts[k], f"{miss_rates[k]:.0%}" if counts[k, 0] else "unknown")
        for k in worst
    ]
    first = "class" if len(worst) == len(counts) else f"class (worst {len(worst)})"
    show_table([first, "held out", "accepted", "accepted and wrong", "miss rate"], rows)
