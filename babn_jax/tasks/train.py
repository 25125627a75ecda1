"""Training a run from start to finish. Repeating the call resumes it."""

import contextlib
from pathlib import Path

import jax
from flax.traverse_util import unflatten_dict

from babn_jax.config import Config
from babn_jax.console import say
from babn_jax.data.sources import absolute
from babn_jax.files import write_json
from babn_jax.hosts import wait_for_all_hosts
from babn_jax.models.abn import Variables
from babn_jax.models.build import backbone_of, is_own
from babn_jax.runs import folder as files
from babn_jax.runs.arrays import load_arrays, save_arrays
from babn_jax.tasks.checks import check_config, check_own_backbone
from babn_jax.tasks.choice import task_for
from babn_jax.tasks.contract import Location, Plan
from babn_jax.tasks.loading import AnyRun, load
from babn_jax.training.loop import run_job


def train(config: Config, workdir: Location) -> AnyRun:
    """Train, calibrate and save a run. The same call resumes one that was stopped.

    Args:
        config: All the settings, the data among them.
        workdir: The run folder. One that holds another run is refused.

    Returns:
        The finished run, as `load` returns it.
    """
    workdir, leads = Path(workdir), jax.process_index() == 0
    config = config.replace({"data.sources": [absolute(source) for source in config.data.sources]})
    config = files.as_begun(workdir, config)
    config = task_for(config).complete(config, workdir)
    files.check_same_config(workdir, config)
    if not (workdir / files.SETTINGS).exists():  # a run that an earlier release began may finish
        check_config(config)
    task, backbone = task_for(config), backbone_of(config.model)
    plan = task.plan(config, workdir)
    settings = plan.settings.model_copy(update={"own_backbone": is_own(config.model)})
    files.check_same_data(workdir, settings)
    if settings.own_backbone:
        check_own_backbone(settings)
    sizes = [f"{len(part)} {name}" for name, part in plan.splits._asdict().items() if len(part)]
    say(f"Examples: {', '.join(sizes)}")

    # This comes before the folder is claimed, so that a mistake in it leaves no run behind.
    # Calibrating alone needs it too, as it computes a frozen trunk's features.
    start = None if (workdir / files.CALIBRATION).exists() else plan.start()
    # Training again would replace the weights of a folder that has only lost its calibration.
    is_trained = (workdir / files.WEIGHTS).exists() and not (workdir / files.CHECKPOINT).exists()
    settings = settings.model_copy(update={"start_revision": start and start.revision})
    with files.locked(workdir) if leads else contextlib.nullcontext():
        if leads:
            files.claim(workdir, settings)
            plan.report_on_data()
        if start is None:
            say(f"The run in {workdir} is already finished.")
        else:
            variables = (
                unflatten_dict(load_arrays(workdir / files.WEIGHTS), sep="/")
                if is_trained
                else run_job(start.job, workdir, config.train.checkpoint_seconds)
            )
            if leads:
                _finish(workdir, plan, variables)
    wait_for_all_hosts("the run is saved")
    run = load(workdir, backbone)
    task.describe(run)
    say(f"The run is in {workdir}")
    return run


def _finish(workdir: Path, plan: Plan, variables: Variables) -> None:
    save_arrays(workdir / files.WEIGHTS, variables)
    if plan.splits.train.digests is not None:
        seen = {
            name: part.digests.astype(str).tolist() for name, part in plan.splits._asdict().items()
        }
        write_json(workdir / files.SEEN, seen | {"inherited": sorted(plan.inherited)})
    # This file is written last, because its presence marks the run as finished.
    save_arrays(workdir / files.CALIBRATION, plan.calibrate(variables))
    (workdir / files.CHECKPOINT).unlink(missing_ok=True)
