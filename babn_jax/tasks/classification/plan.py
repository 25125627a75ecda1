"""Reading and splitting a classifier's data, and saying how it is trained and calibrated."""

from pathlib import Path

import numpy as np

from babn_jax.config import Config
from babn_jax.console import say
from babn_jax.data.sources import read_images
from babn_jax.data.splits import split
from babn_jax.errors import BabnError, some
from babn_jax.models.build import build_classifier
from babn_jax.runs.folder import CHECKPOINT, Settings
from babn_jax.tasks.classification.calibration import calibrate
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.initial_weights import initial_variables
from babn_jax.tasks.classification.job import classification_job
from babn_jax.tasks.classification.parents import keep_parents_data_in_training
from babn_jax.tasks.contract import Plan, Start


def plan(config: Config, workdir: Path) -> Plan:
    dataset, inherited = keep_parents_data_in_training(read_images(config.data), config)
    splits, class_names = split(dataset, config.data, config.seed), dataset.class_names
    if dropped := len(dataset.examples) - sum(map(len, splits)):
        say(f"Left out, as copies or group mates of test or validation images: {dropped} images")
    absent = np.setdiff1d(dataset.examples.targets, splits.train.targets)
    if len(absent) or len(class_names) < 2:
        raise BabnError(
            "Training needs two or more classes, each with images whose group is not held out. "
            f"Too few are left of: {some(class_names[label] for label in absent)}."
        )
    settings = Settings(
        config=config,
        class_names=class_names,
        data_fingerprint=splits.fingerprint(),
        notes=dataset.notes,
    )

    def start() -> Start:
        model = build_classifier(config.model, len(class_names))
        # A resumed run takes its weights from the checkpoint, so it needs no download.
        resumes = (workdir / CHECKPOINT).exists()
        wanted = config.replace({"model.start_from": None}) if resumes else config
        variables, revision = initial_variables(wanted, model, splits.train, class_names)
        return Start(classification_job(config, model, variables, splits.train), revision)

    return Plan(
        settings,
        splits,
        start,
        lambda variables: calibrate(Classifier(settings, variables, {}), splits),
        inherited,
    )
