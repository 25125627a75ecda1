"""Scoring a run on test data, and writing `metrics.json`, `predictions.csv` and `report.html`."""

from pathlib import Path

import jax

from babn_jax.console import say
from babn_jax.files import write_json
from babn_jax.hosts import wait_for_all_hosts
from babn_jax.models.contract import Architecture
from babn_jax.runs.folder import METRICS, PREDICTIONS, REPORT
from babn_jax.runs.outputs import check_output
from babn_jax.tasks.choice import task_for
from babn_jax.tasks.contract import EvalRequest, Location, Results
from babn_jax.tasks.loading import load


def evaluate(
    workdir: Location,
    data: Location | None = None,
    num_samples: int | None = None,
    out: Location | None = None,
    ood: Location | None = None,
    backbone: Architecture | None = None,
    masks: Location | None = None,
) -> Results:
    """Score a run, and write its `metrics.json`, `predictions.csv` and `report.html`.

    Args:
        workdir: The run folder.
        data: A source of test data. By default it is the test part of the run's own data.
        num_samples: T. By default it is the run's.
        out: The folder to write to. By default it is the run folder.
        ood: A source of unfamiliar images, to measure how well each score flags them.
        backbone: For a run of a backbone of your own, that backbone again.
        masks: A folder of masks, named like the pictures, to score the evidence maps against.

    Returns:
        The content of `metrics.json`.
    """
    workdir, out = Path(workdir), Path(out or workdir)
    run, source = load(workdir, backbone), None if data is None else str(data)
    check_output(out / PREDICTIONS, [] if source is None else [Path(source)], workdir)
    request = EvalRequest(
        workdir,
        source,
        run.count_samples(num_samples),
        out,
        str(ood) if ood else None,
        Path(masks) if masks else None,
    )
    results = task_for(run.config).evaluate(run, request)
    if jax.process_index() == 0:
        write_json(out / METRICS, results)
        for note in results["notes"]:
            say(note)
        say(f"Report: {out / REPORT}")
    wait_for_all_hosts("the report is written")
    return results
