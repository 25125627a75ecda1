"""Making one run of several."""

from collections.abc import Sequence
from pathlib import Path

from babn_jax.models.contract import Architecture
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.ensemble import join_runs
from babn_jax.tasks.contract import Location
from babn_jax.tasks.loading import load_classifier


def ensemble(
    members: Sequence[Location], workdir: Location, backbone: Architecture | None = None
) -> Classifier:
    """Join classifiers into one run, with a calibration and an error bound of its own.

    Args:
        members: Run folders that were trained alike, each with another `train.member`.
        workdir: The run folder to make. It does not need the members' folders afterwards.
        backbone: For runs of a backbone of your own, that backbone again.

    Returns:
        The new run, as `load` returns it.
    """
    runs = [(Path(each), load_classifier(Path(each), "An ensemble", backbone)) for each in members]
    join_runs(runs, Path(workdir))
    return load_classifier(Path(workdir), "An ensemble", backbone)
