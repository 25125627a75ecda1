"""Fitting, in order, the temperatures, the gates, and the evidence for the error bound."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from babn_jax.console import progress
from babn_jax.data.examples import Examples
from babn_jax.models.abn import Variables
from babn_jax.models.contract import Arrays
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.trust.conformal import conformal_quantile
from babn_jax.trust.familiarity import class_means, fit_familiarity
from babn_jax.trust.gates import Gates
from babn_jax.trust.held_out import HeldOut, join_held_out, store, usual_group_size
from babn_jax.trust.temperature import fit_backbone_temperature, fit_branch_temperatures
from babn_jax.uncertainty.branches import RULES
from babn_jax.uncertainty.masks import MAX_BLOCK
from babn_jax.uncertainty.prediction import Prediction, Sampled, Temperatures, each_member, pooled
from babn_jax.uncertainty.sampler import join

_NEAR_SHARE = 0.99  # of the calibration images are within the limit of each distance
_WEIGHTS_OF_SIGNS = 1, 3  # of the nearest training image, and of the entropy
_MANY_CLASSES = 20  # among fewer, a high entropy means no more than an ambiguous picture
_FEATURE_IMAGES, _OF_EACH_CLASS = 2000, 5
_MAX_CALIBRATION_IMAGES = 5000


class Fold(NamedTuple):
    """A model and its data. Under cross-fitting, the last two parts are the same."""

    variables: Variables
    train: Examples
    calibration: Examples
    certification: Examples


def calibrate(run: Classifier, folds: Sequence[Fold]) -> Arrays:
    """Return the arrays that a run folder keeps. The first fold is the run's own.

    Each stage sees the results of those before it. Each model has its own idea of a familiar
    picture, and all share the temperatures and the thresholds.
    """
    random, shared = np.random.default_rng(run.config.seed), dict[str, np.ndarray]()

    def at_most(examples: Examples, count: int, or_of_each_class: int = 0) -> Examples:
        order = random.permutation(len(examples))
        labels = examples.targets[order]
        of_each = (order[labels == label][:or_of_each_class] for label in np.unique(labels))
        return examples.take(np.unique(np.concatenate([order[:count], *of_each])))

    def as_model(number: int) -> Classifier:
        run.variables = folds[number].variables
        run.use_calibration(own[number] | shared)
        return run

    own: list[Arrays] = [{} for _ in folds]
    numbers = range(len(folds))
    for n in numbers:
        trained_on = at_most(folds[n].train, _FEATURE_IMAGES, _OF_EACH_CLASS)
        own[n] = _fit_usual(as_model(n), trained_on, folds[0].train.targets)
    if not len(folds[0].calibration):
        return own[0]

    parts = [at_most(fold.calibration, _MAX_CALIBRATION_IMAGES // len(folds)) for fold in folds]
    samples = [_sample(as_model(n), parts[n]) for n in numbers]
    temperatures = _fit_temperatures(run, samples, np.concatenate([p.targets for p in parts]))
    shared["temperature"] = np.array(temperatures, np.float32)
    predictor = run.predictor(_samples_to_keep(run))
    answers: list[Prediction] = [
        join([predictor.from_samples(batch, temperatures) for batch in each]) for each in samples
    ]

    def of_all(score: Callable[[Gates, Prediction], np.ndarray]) -> np.ndarray:
        return np.concatenate([score(as_model(n).gates, answers[n]) for n in numbers])

    shared["max_distance"] = np.asarray(_limit(of_all(Gates.distance), _NEAR_SHARE))
    if _by_class(run):
        shared["max_class_distance"] = np.asarray(_limit(of_all(Gates.class_distance), _NEAR_SHARE))
    shared["new_class_weights"] = _fit_weights(run, of_all(Gates.signs_of_a_new_class))
    shared["reference_scores"] = of_all(Gates.scores)
    if len(folds[0].certification):
        held_out = [answer_held_out(as_model(n), folds[n].certification, n) for n in numbers]
        sizes = np.unique(folds[0].train.group_numbers, return_counts=True)[1]
        shared |= store(join_held_out(held_out), usual_group_size(sizes))
    return own[0] | shared


def answer_held_out(run: Classifier, examples: Examples, model: int = 0) -> HeldOut:
    (answers,) = run.predict_at_each(examples.inputs, [run.temperature], "Certifying")
    return run.gates.as_held_out(answers)._replace(
        labels=examples.targets,
        true_probs=answers.probs[np.arange(len(examples)), examples.targets],
        groups=examples.group_numbers,
        models=np.full(len(examples), model),
    )


def _fit_usual(run: Classifier, examples: Examples, all_labels: np.ndarray) -> Arrays:
    """The usual class is the good one, or else one that most pictures have, or else -1."""
    answers = run.predict_without_dropout(examples.inputs)
    familiarity = fit_familiarity(answers.features)
    stored = {"feature_mean": familiarity.mean, "feature_whitening": familiarity.whitening}
    stored["known_features"] = answers.last_features
    if _by_class(run):
        stored["class_means"] = class_means(answers.last_features, examples.targets)
    if answers.novelty is None:
        return stored
    sizes, usual = np.bincount(all_labels), run.model.good
    if usual is None:
        usual = int(sizes.argmax()) if sizes.max() >= 2 / 3 * sizes.sum() else -1
    novelty = answers.novelty[examples.targets == usual] if usual in examples.targets else 1.0
    return stored | {
        "usual_class": np.asarray(usual),
        "usual_novelty": np.asarray(np.median(novelty)),
    }


def _by_class(run: Classifier) -> bool:
    """Whether training has gathered the last features into many tight classes."""
    return not run.model.light_branches and len(run.class_names) >= _MANY_CLASSES


def _fit_weights(run: Classifier, signs: np.ndarray) -> np.ndarray:
    """Scale the signs of a new class so that their sum passes 1 for the share that may be unfamiliar."""
    shares = _WEIGHTS_OF_SIGNS if _by_class(run) else (1, 0)
    weights = np.array(shares) / signs.std(axis=0).clip(1e-6)
    return weights / _limit(signs @ weights, run.config.predict.familiar_share)


def _limit(values: np.ndarray, share: float) -> float:
    """A positive value that at least this share of new values stay within, if there are enough to tell."""
    return max(conformal_quantile(values, min(share, len(values) / (len(values) + 1))), 1e-6)


def _samples_to_keep(run: Classifier) -> int:
    return min(run.config.predict.samples, MAX_BLOCK)


def _sample(run: Classifier, examples: Examples) -> list[Sampled]:
    sampler, batches = run.sampler(_samples_to_keep(run)), []
    with progress("Calibrating", len(examples)) as show:
        for pixels, *_ in run.batches(examples.inputs, sampler):
            batches.append(pooled(sampler.samples(pixels, 0, _without_maps)))
            show(min(len(examples), len(batches) * run.batch_size(sampler)))
    return batches


def _fit_temperatures(
    run: Classifier, samples: Sequence[list[Sampled]], labels: np.ndarray
) -> Temperatures:
    batches = [batch for own in samples for batch in own]
    perception = np.asarray(join([batch.perception_logits for batch in batches], axis=1))
    attention = join([batch.attention_logits for batch in batches], axis=1)
    if attention is None:
        return Temperatures(perception=fit_backbone_temperature(perception, labels))
    rule = RULES[run.config.predict.rule]
    return fit_branch_temperatures(np.asarray(attention), perception, labels, rule)


def _without_maps(sampled: Any) -> Any:
    return each_member(lambda each: each._replace(attention_map=None, evidence=None), sampled)
