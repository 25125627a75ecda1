"""Opening a run folder."""

import os
from pathlib import Path
from typing import Any

from flax.traverse_util import unflatten_dict

from babn_jax.errors import BabnError
from babn_jax.runs.arrays import load_arrays
from babn_jax.runs.folder import CALIBRATION, WEIGHTS, read_settings
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.regression.regressor import Regressor


def load(folder: str | os.PathLike[str]) -> Any:
    """Open a finished run: a `Classifier`, or a `Regressor` for a table. No stored code runs."""
    folder = Path(folder)
    settings = read_settings(folder)
    if not (folder / CALIBRATION).exists():
        raise BabnError(
            f"The run in {folder} has not finished. Repeat its train command to resume it."
        )
    variables = unflatten_dict(load_arrays(folder / WEIGHTS), sep="/")
    kind = Regressor if settings.config.is_regression else Classifier
    return kind(settings, variables, load_arrays(folder / CALIBRATION))


def load_classifier(folder: Path, purpose: str) -> Classifier:
    run = load(folder)
    if not isinstance(run, Classifier):
        raise BabnError(
            f"{purpose} needs an image classifier, and {folder} holds a regression run."
        )
    return run
