"""Fitting, in order, the temperatures, the gates, and the evidence for the error bound."""

import numpy as np

from babn_jax.console import progress
from babn_jax.data.examples import Examples
from babn_jax.data.splits import Splits
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.predictor import Prediction
from babn_jax.trust.familiarity import fit_familiarity
from babn_jax.trust.temperature import fit_backbone_temperature, fit_branch_temperatures
from babn_jax.uncertainty.branches import RULES
from babn_jax.uncertainty.masks import MAX_BLOCK
from babn_jax.uncertainty.sampler import join

_FAMILIAR_SHARE = 0.95  # of the calibration images pass the gate for unfamiliar ones
_MAX_FEATURE_IMAGES = 2000
_MAX_CALIBRATION_IMAGES = 5000


def calibrate(run: Classifier, splits: Splits) -> dict[str, np.ndarray]:
    """Return the arrays that a run folder keeps. Each stage sees the results of those before it."""
    random = np.random.default_rng(run.config.seed)

    def at_most(examples: Examples, count: int) -> Examples:
        return examples.take(np.sort(random.permutation(len(examples))[:count]))

    features = run.predict_without_dropout(
        at_most(splits.train, _MAX_FEATURE_IMAGES).inputs
    ).features
    stored = dict(
        zip(("feature_mean", "feature_whitening"), fit_familiarity(features), strict=True)
    )
    if not len(splits.calibration):
        return stored

    calibration = at_most(splits.calibration, _MAX_CALIBRATION_IMAGES)
    stored["temperature"], reference = _fit_temperatures(run, calibration)
    run.use_calibration(stored)
    stored["max_distance"] = np.asarray(np.quantile(run.gates.distance(reference), _FAMILIAR_SHARE))  # type: ignore[arg-type]
    stored["reference_scores"] = run.gates.scores(reference)
    if len(splits.certification):
        held_out = _one_a_group(splits.certification, random)
        prediction = predict_with_progress(run, held_out.inputs, "Certifying")[0]
        stored["held_out_scores"] = run.gates.scores(prediction)
        stored["held_out_labels"], stored["held_out_guesses"] = held_out.targets, prediction.label
        stored["held_out_true_probs"] = prediction.probs[np.arange(len(held_out)), held_out.targets]
    return stored


def predict_with_progress(
    run: Classifier, images: np.ndarray, title: str, **options: object
) -> list[Prediction]:
    parts, done = [], 0
    with progress(title, len(images)) as show:
        for answers in run.in_batches(images, **options):  # type: ignore[arg-type]
            parts.append(answers)
            done += len(answers[0].label)
            show(done)
    return join(parts)


def _fit_temperatures(run: Classifier, examples: Examples) -> tuple[np.ndarray, Prediction]:
    """The answers returned come from the same samples, and only place the gates."""
    predictor = run.predictor(min(run.config.predict.samples, MAX_BLOCK))
    batches = []
    with progress("Calibrating", len(examples)) as show:
        for batch in run.batches(examples.inputs, predictor):
            batches.append(predictor.sampler.samples(batch, seed=0))
            show(len(batches) * run.batch_size(predictor))
    attention, perception = join([outputs[:2] for outputs, _ in batches], axis=1)
    if attention is None:
        fitted = 1.0, fit_backbone_temperature(perception, examples.targets)
    else:
        rule = RULES[run.config.predict.rule]
        fitted = fit_branch_temperatures(attention, perception, examples.targets, rule)
    temperatures = np.array(fitted, np.float32)
    return temperatures, join([predictor.from_samples(batch, temperatures) for batch in batches])


def _one_a_group(examples: Examples, random: np.random.Generator) -> Examples:
    """Pictures of one patient or lot are not independent trials."""
    if examples.groups is None:
        return examples
    order = random.permutation(len(examples))
    return examples.take(np.sort(order[np.unique(examples.groups[order], return_index=True)[1]]))
