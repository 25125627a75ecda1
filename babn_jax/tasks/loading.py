"""Opening a run folder."""

from pathlib import Path

import jax
from flax.traverse_util import unflatten_dict

from babn_jax.errors import BabnError, describe_failure, some
from babn_jax.models.contract import Architecture
from babn_jax.runs.arrays import flatten
from babn_jax.runs.folder import CALIBRATION, WEIGHTS, Settings, read_finished, read_settings
from babn_jax.tasks.choice import task_for
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.contract import Location, Run
from babn_jax.tasks.pictures.members import members_of
from babn_jax.tasks.regression.pictures.regressor import PictureRegressor
from babn_jax.tasks.regression.regressor import Regressor

AnyRun = Classifier | Regressor | PictureRegressor


def load(folder: Location, backbone: Architecture | None = None) -> AnyRun:
    """Open a finished run. No code that is stored in the folder runs.

    Args:
        folder: The run folder.
        backbone: For a run of a backbone of your own, that backbone again.

    Returns:
        A `Classifier`, a `Regressor` for a table, or a `PictureRegressor`.
    """
    folder = Path(folder)
    settings = _with_backbone(read_settings(folder), backbone, folder)
    variables = unflatten_dict(read_finished(folder, WEIGHTS), sep="/")
    run = task_for(settings.config).open(settings, variables, read_finished(folder, CALIBRATION))
    if settings.own_backbone:
        _check_fit(run, folder)
    return run


def load_classifier(folder: Path, purpose: str, backbone: Architecture | None = None) -> Classifier:
    run = load(folder, backbone)
    if not isinstance(run, Classifier):
        raise BabnError(
            f"{purpose} needs an image classifier, and {folder} holds a regression run."
        )
    return run


def _with_backbone(settings: Settings, backbone: Architecture | None, folder: Path) -> Settings:
    name = settings.config.model.backbone_name
    if backbone is None:
        if settings.own_backbone:
            raise settings.needs_backbone(folder)
        return settings
    if not isinstance(backbone, Architecture):
        raise BabnError(f"backbone must be a babn.Backbone, not a {type(backbone).__name__}.")
    if backbone.name != name:
        raise BabnError(f"The run in {folder} uses the backbone '{name}', not '{backbone.name}'.")
    config = settings.config.replace({"model.backbone": backbone})
    return settings.model_copy(update={"config": config})


def _check_fit(run: Run, folder: Path) -> None:
    """The user's code may have changed since the training."""
    name, batch = run.config.model.backbone_name, task_for(run.config).example_input(run)
    try:
        wanted = flatten(jax.eval_shape(run.model.init, jax.random.key(0), batch))
    except Exception as error:  # the user's code can raise anything
        raise BabnError(f"The backbone '{name}' fails: {describe_failure(error)}") from error
    needs, holds = (
        {(path, array.shape) for path, array in arrays.items()}
        for arrays in (wanted, flatten(members_of(run.variables)[0]))
    )
    if unfit := sorted({path for path, _ in needs ^ holds}):
        raise BabnError(
            f"The backbone '{name}' has changed since the run in {folder} was trained: see {some(unfit, 2)}."
        )
