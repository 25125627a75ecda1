"""Joining classifiers that were trained alike into one run."""

import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from babn_jax.console import say
from babn_jax.errors import BabnError, some
from babn_jax.files import write_json
from babn_jax.models.abn import Variables
from babn_jax.runs import folder as files
from babn_jax.runs.arrays import save_arrays
from babn_jax.tasks.classification.calibration import Fold, calibrate
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.plan import plan
from babn_jax.tasks.classification.statement import say_promise
from babn_jax.tasks.pictures.members import as_ensemble, members_of
from babn_jax.tasks.pictures.parts import split_fixed

_HOW = "Train each with the same command and another --config.train.member."


def join_runs(runs: Sequence[tuple[Path, Classifier]], workdir: Path) -> None:
    """The first run's settings become the ensemble's."""
    members = [member for _, run in runs for member in members_of(run.variables)]
    if len(members) < 2:
        raise BabnError(f"An ensemble needs two or more runs. {_HOW}")
    (home, first), *_ = runs
    if files.is_run(workdir):
        raise BabnError(f"{workdir} holds a run already. Choose another --workdir.")
    files.check_same_config(workdir, first.config)
    for folder, run in runs:
        _check_alike(home, first, folder, run)
    if any(_same(one, other) for one, other in itertools.combinations(members, 2)):
        raise BabnError(f"Two of these runs have the same weights. {_HOW}")

    planned = plan(first.config, home)
    if planned.settings.data_fingerprint != first.settings.data_fingerprint:
        raise BabnError(f"The data of {home} has changed, and calibrating the ensemble needs it.")
    variables = as_ensemble(first.model, members)
    joined = Classifier(first.settings, variables, {})
    train, calibration, held_out, _ = planned.splits
    # Cross-fitting leaves no calibration part, and calibrates on the held-out one too.
    fold = Fold(variables, train, calibration if len(calibration) else held_out, held_out)
    joined.use_calibration(calibrate(joined, [fold]))
    with files.locked(workdir):
        save_arrays(workdir / files.WEIGHTS, variables)
        if (home / files.SEEN).exists():
            shutil.copyfile(home / files.SEEN, workdir / files.SEEN)
        save_arrays(workdir / files.CALIBRATION, joined.gates.stored)
        # Last, or `babn train` would take half an ensemble for a run to resume.
        write_json(workdir / files.SETTINGS, first.settings.model_dump(mode="json"))
    say_promise(joined, joined.bound())
    say(f"The run is in {workdir}")


def _check_alike(home: Path, first: Classifier, folder: Path, run: Classifier) -> None:
    if not run.settings.data_fingerprint:
        raise BabnError(f"{folder} holds imported weights, whose training data is not known.")
    ours, theirs = first.config.flat(), run.config.flat()
    fixed = [name for name in ours if name.startswith(("model.", "data."))]
    if differing := [
        name for name in fixed if ours[name] != theirs[name] and name != "data.sources"
    ]:
        raise BabnError(f"{home} and {folder} differ in {some(differing, 3)}. {_HOW}")
    data = [(each.settings.data_fingerprint, each.class_names) for each in (first, run)]
    if data[0] != data[1]:
        raise BabnError(
            f"{home} and {folder} differ in their data or, through the seed, in its split. One may "
            f"have trained on what the other holds out, which would void the bound. {_HOW}"
        )
    if not _same(*(split_fixed(each.model, each.variables).fixed for each in (first, run))):
        raise BabnError(f"{home} and {folder} have different frozen trunks. {_HOW}")


def _same(one: Variables, other: Variables) -> bool:
    return all(map(np.array_equal, jax.tree.leaves(one), jax.tree.leaves(other)))
