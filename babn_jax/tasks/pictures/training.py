"""From a config and its pictures to a job for the loop, for classes and for a number alike."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from babn_jax.config import Config
from babn_jax.console import quiet
from babn_jax.data.examples import Examples
from babn_jax.data.pictures.reading import fit_all
from babn_jax.data.splits import Splits
from babn_jax.models.abn import ABN, Variables
from babn_jax.models.build import build_for_run
from babn_jax.models.inputs import normalise
from babn_jax.models.layers import Mode
from babn_jax.models.patches import PatchABN
from babn_jax.runs.arrays import load_arrays
from babn_jax.runs.feature_cache import StoredFeatures
from babn_jax.runs.folder import CHECKPOINT, is_run
from babn_jax.tasks.contract import Start
from babn_jax.tasks.pictures.features import Extractor
from babn_jax.tasks.pictures.initial_weights import Initial, initial_variables
from babn_jax.tasks.pictures.job import LossFor, Trainer, picture_job
from babn_jax.tasks.pictures.parts import merge, split_fixed
from babn_jax.training.job import length_for
from babn_jax.training.loop import run_job

_TILES_FOR_STATISTICS = 128


class Retrained(NamedTuple):
    variables: Variables
    train: Examples
    held_out: Examples


class PictureTraining:
    """Holds what training and calibration share: the model, and a frozen trunk's features."""

    def __init__(self, config: Config, class_names: tuple[str, ...], splits: Splits) -> None:
        self.config, self.splits, self._class_names = config, splits, class_names
        self.model = build_for_run(config, class_names)
        self._extract: Extractor | None = None
        self.examples = splits.train

    def start(self, workdir: Path, loss_for: LossFor, targets: np.ndarray | None = None) -> Start:
        """`targets` replaces the training examples' own, for a loss that wants them scaled."""
        checkpoint = workdir / CHECKPOINT
        variables, revision = self.initial(self.config.training_seed, checkpoint)
        examples = self.examples
        if targets is not None:
            examples = dataclasses.replace(examples, targets=targets)
        return Start(picture_job(self.config, self.model, variables, examples, loss_for), revision)

    def initial(self, seed: int, checkpoint: Path | None = None) -> Initial:
        """The starting weights. From here on, `examples` has a frozen trunk's features."""
        config, resumes = (
            self.config.replace({"seed": seed, "train.member": 0}),
            checkpoint and checkpoint.exists(),
        )
        if checkpoint and resumes:
            initial = Initial(_variables_in(checkpoint), None)
        else:
            initial = initial_variables(config, self.model, self.splits.train, self._class_names)
        if self.model.frozen_trunk and not self._extract:
            self._extract = Extractor(self.model, initial.variables, config)
            self.examples = self._extract(self.splits.train, config.train.views)
        if resumes:
            return initial
        return initial._replace(variables=self._fitted(initial.variables, self.examples, seed))

    def again_without(
        self, folds: np.ndarray, loss_for: LossFor, trained: Variables
    ) -> Iterator[Retrained]:
        """Train alike without each fold of the training part, and with the certification part.

        They keep no checkpoint, so they start afresh if the command is repeated.
        """
        config, held_out = self.config, self.splits.certification
        like = self._as_at_the_start(trained)
        added = self._extract(held_out, config.train.views) if self._extract else held_out
        examples = self.examples.followed_by(added)
        answered = (
            examples if self.predicts_from_features else self.splits.train.followed_by(held_out)
        )
        folds = np.concatenate([folds, np.full(len(held_out), -1)])
        length = length_for(config.train, len(self.examples))
        # Only the first host calibrates.
        trainer = Trainer(config, self.model, like, examples, length, loss_for, jax.local_devices())
        for fold in np.unique(folds[folds >= 0]):
            rows = np.flatnonzero(folds != fold).astype(np.int32)
            start = self._fitted(like, examples.take(rows), config.training_seed)
            variables = run_job(trainer.job(start, config.training_seed, rows))
            yield Retrained(
                variables, answered.take(rows), answered.take(np.flatnonzero(folds == fold))
            )

    @property
    def predicts_from_features(self) -> bool:
        """Only the pictures themselves are stored for the held-out parts, not their mirror images."""
        return self.model.frozen_trunk and not self.config.predict.mirror

    @functools.cached_property
    def for_prediction(self) -> tuple[ABN, Splits]:
        """The model and the parts that give its answers at least cost. The test part is left as it is."""
        if not self.predicts_from_features:
            return self.model, self.splits
        calibration, certification = map(
            self.prepared, (self.splits.calibration, self.splits.certification)
        )
        parts = Splits(self.examples, calibration, certification, self.splits.test)
        return self.model.clone(takes_features=True), parts

    def prepared(self, examples: Examples) -> Examples:
        return (
            self._extract(examples) if self._extract and self.predicts_from_features else examples
        )

    def _as_at_the_start(self, trained: Variables) -> Variables:
        """A run that resumes should download nothing, and a frozen transformer is still as it came."""
        model = self.config.model
        is_unchanged = model.frozen_trunk and self.model.light_branches and not model.tuned_blocks
        reuses = is_unchanged and not is_run(Path(model.start_from or ""))
        config = self.config.adopt({"model.start_from": None}) if reuses else self.config
        with quiet():
            start = initial_variables(
                config, self.model, self.splits.train, self._class_names
            ).variables
        return merge(start, split_fixed(self.model, trained).fixed) if reuses else start

    def _fitted(self, variables: Variables, examples: Examples, seed: int) -> Variables:
        """Add the statistics that a transformer's branches take from their training pictures."""
        if not isinstance(model := self.model, PatchABN):
            return variables
        count = max(2, _TILES_FOR_STATISTICS // int(np.prod(model.tiles)))
        chosen = examples.inputs[np.random.default_rng(seed).permutation(len(examples))[:count]]
        if isinstance(chosen, StoredFeatures):
            model, inputs = model.clone(takes_features=True), np.asarray(chosen)
        else:
            inputs = np.asarray(
                normalise(fit_all(chosen, self.config.data).pixels, self.config.data)
            )
        trunk = jax.jit(
            lambda variables, x: model.apply(variables, x, Mode(), method="trunk_features")
        )
        on_device = jax.device_put(variables)
        each = [jax.device_get(trunk(on_device, one[None])) for one in inputs]
        tokens = jax.tree.map(lambda *parts: np.concatenate(parts), *each)
        return merge(variables, {"constants": model.fitted_constants(tokens)})


def _variables_in(checkpoint: Path) -> Variables:
    saved = unflatten_dict(load_arrays(checkpoint, " Delete it to train from the start."), sep="/")
    return {"params": saved["params"], **saved.get("model_state", {})}
