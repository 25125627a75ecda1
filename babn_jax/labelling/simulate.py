"""Simulating rounds of labelling on a labelled set, always beside random choice."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from babn_jax.config import Config
from babn_jax.console import progress, say
from babn_jax.data.examples import Examples, Inputs
from babn_jax.data.pictures.reading import fit_all
from babn_jax.data.splits import Splits, split
from babn_jax.errors import BabnError
from babn_jax.files import write_json
from babn_jax.labelling.learning_curves import show_learning_curves
from babn_jax.models.build import is_own
from babn_jax.runs.folder import Settings, locked
from babn_jax.tasks.checks import check_config, check_own_backbone
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.plan import loss_for
from babn_jax.tasks.contract import Results
from babn_jax.tasks.pictures.architecture import with_architecture
from babn_jax.tasks.pictures.data import training_pictures
from babn_jax.tasks.pictures.job import Trainer
from babn_jax.tasks.pictures.training import PictureTraining
from babn_jax.training.job import Length
from babn_jax.training.loop import run_job
from babn_jax.uncertainty.acquisition import STRATEGIES
from babn_jax.uncertainty.prediction import UNCALIBRATED, Prediction

RESULTS = "simulation.json"


class Rounds(NamedTuple):
    start: int  # random labels to begin with
    added: int  # labels added in each round
    rounds: int


def simulate(
    config: Config, workdir: Path, strategies: Sequence[str], rounds: Rounds, seeds: int
) -> Results:
    """Return and save each round's accuracy. Repeating the call resumes it, or extends it."""
    if config.is_regression:
        raise BabnError("simulate is for image classifiers.")
    if config.train.member:
        raise BabnError("train.member has no effect on simulate. Use --seeds for other seeds.")
    config = with_architecture(config, workdir)
    if not (workdir / RESULTS).exists():
        check_config(config.replace({"train.epochs": None}))  # a round goes by train.steps
    config, dataset = training_pictures(config)
    if is_own(config.model):
        check_own_backbone(Settings(config=config, class_names=dataset.class_names))
    splits = split(dataset, config.replace({"data.cross_fit": False}).data, config.seed)
    sizes = [rounds.start + number * rounds.added for number in range(rounds.rounds + 1)]
    if sizes[-1] > len(splits.train):
        raise BabnError(
            f"These rounds need {sizes[-1]} images, and the pool has {len(splits.train)}."
        )
    if not len(splits.test):
        raise BabnError(
            "simulate needs test images: give the data a test part, or set --config.data.test=0.2."
        )
    plan = {
        "config": config.model_dump(mode="json"),
        "data": splits.fingerprint() + splits.test.fingerprint()[:16],
        "start": rounds.start,
        "added": rounds.added,
    }
    names, path = list(dict.fromkeys(["random", *strategies])), workdir / RESULTS

    say(f"Each round trains afresh, for train.steps = {config.train.steps} steps.")
    with locked(workdir), progress("Simulating", seeds * len(names) * len(sizes)) as show:
        results = _resume(path, plan)
        learner, done = _Learner(config, splits, dataset.class_names), 0
        for seed in range(seeds):
            for name in names:
                history = results["runs"].setdefault(name, {}).setdefault(str(seed), [])
                for number in range(len(history), len(sizes)):
                    labelled = [row for record in history for row in record["next"]]
                    history.append(learner.one_round(name, seed, labelled, rounds))
                    write_json(path, results)
                    show(done + number + 1)
                done += len(sizes)
    show_learning_curves(
        {name: results["runs"][name] for name in names}, sizes, seeds, workdir / "simulation.png"
    )
    return results


def _resume(path: Path, plan: Results) -> Results:
    try:
        results = json.loads(path.read_bytes()) if path.exists() else {**plan, "runs": {}}
        # Fields that are newer than the file take their defaults.
        results["config"] = Config.model_validate(results["config"]).model_dump(mode="json")
    except (ValueError, KeyError, TypeError) as error:
        raise BabnError(f"{path} is damaged.") from error
    if any(results.get(key) != value for key, value in plan.items()):
        raise BabnError(f"{path.parent} holds a different simulation. Choose another --workdir.")
    return results


class _Learner:
    """Trains afresh on some rows of the pool. All rounds share their compiled programs."""

    def __init__(self, config: Config, splits: Splits, class_names: tuple[str, ...]) -> None:
        def in_memory(part: Examples) -> Examples:
            if config.model.frozen_trunk:  # its features are stored instead
                return part
            return dataclasses.replace(part, inputs=fit_all(part.inputs, config.data).pixels)

        self._training = training = PictureTraining(
            config, class_names, Splits(*map(in_memory, splits))
        )
        self._start = functools.lru_cache(1)(lambda seed: training.initial(seed).variables)
        like, length = self._start(0), Length(config.train.batch_size, config.train.steps)
        self._trainer = Trainer(
            config, training.model, like, training.examples, length, loss_for(config)
        )
        model, parts = training.for_prediction
        self._splits = parts._replace(test=training.prepared(parts.test))
        self._run = Classifier(Settings(config=config, class_names=class_names), like, {}, model)

    def one_round(self, strategy: str, seed: int, chosen: list[int], rounds: Rounds) -> Results:
        pool = self._splits.train
        shuffled = np.random.default_rng(seed).permutation(len(pool))
        labelled = np.concatenate([shuffled[: rounds.start], chosen]).astype(np.int32)
        self._run.variables = run_job(self._trainer.job(self._start(seed), seed, labelled))
        parts = {"test": self._splits.test, "validation": self._splits.calibration}
        record = {
            name: float(np.mean(self._predict(part.inputs).label == part.targets))
            for name, part in parts.items()
            if len(part)
        }
        rest = shuffled[~np.isin(shuffled, labelled)]
        if strategy != "random" and len(rest):
            key = jax.random.fold_in(jax.random.key(seed), len(labelled))
            scores = STRATEGIES[strategy](key, self._predict(pool.inputs[rest]).uncertainty)
            rest = rest[np.argsort(-np.asarray(scores), kind="stable")]
        return {"labels": len(labelled), **record, "next": rest[: rounds.added].tolist()}

    def _predict(self, images: Inputs) -> Prediction:
        (answers,) = self._run.predict_at_each(images, [UNCALIBRATED], "")
        return answers
