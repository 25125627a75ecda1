"""Fitting, in order, the temperatures, the gates, and the evidence for the error bound."""

import numpy as np

from babn_jax.console import progress
from babn_jax.data.examples import Examples
from babn_jax.data.splits import Splits
from babn_jax.models.contract import Arrays
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.trust.familiarity import fit_familiarity
from babn_jax.trust.temperature import fit_backbone_temperature, fit_branch_temperatures
from babn_jax.uncertainty.branches import RULES
from babn_jax.uncertainty.masks import MAX_BLOCK
from babn_jax.uncertainty.prediction import Prediction, Sampled, Temperatures
from babn_jax.uncertainty.sampler import join

_FAMILIAR_SHARE = 0.95  # of the calibration images pass the gate for unfamiliar ones
_MAX_FEATURE_IMAGES = 2000
_MAX_CALIBRATION_IMAGES = 5000


def calibrate(run: Classifier, splits: Splits) -> Arrays:
    """Return the arrays that a run folder keeps. Each stage sees the results of those before it."""
    random = np.random.default_rng(run.config.seed)

    def at_most(examples: Examples, count: int) -> Examples:
        return examples.take(np.sort(random.permutation(len(examples))[:count]))

    trained_on = at_most(splits.train, _MAX_FEATURE_IMAGES)
    familiarity = fit_familiarity(run.predict_without_dropout(trained_on.inputs).features)
    stored = {"feature_mean": familiarity.mean, "feature_whitening": familiarity.whitening}
    if not len(splits.calibration):
        return stored

    calibration = at_most(splits.calibration, _MAX_CALIBRATION_IMAGES)
    temperatures, reference = _fit_temperatures(run, calibration)
    stored["temperature"] = np.array(temperatures, np.float32)
    run.use_calibration(stored)
    distances = familiarity.distance(reference.features)
    stored["max_distance"] = np.asarray(np.quantile(distances, _FAMILIAR_SHARE))
    stored["reference_scores"] = run.gates.scores(reference)
    if len(splits.certification):
        held_out = _one_a_group(splits.certification, random)
        (prediction,) = run.predict_at_each(held_out.inputs, [run.temperature], "Certifying")
        stored["held_out_scores"] = run.gates.scores(prediction)
        stored["held_out_labels"], stored["held_out_guesses"] = held_out.targets, prediction.label
        stored["held_out_true_probs"] = prediction.probs[np.arange(len(held_out)), held_out.targets]
    return stored


def _fit_temperatures(run: Classifier, examples: Examples) -> tuple[Temperatures, Prediction]:
    """Return also the answers at those temperatures, from which the gates' thresholds are set."""
    predictor = run.predictor(min(run.config.predict.samples, MAX_BLOCK))
    batches = []
    with progress("Calibrating", len(examples)) as show:
        for pixels, _ in run.batches(examples.inputs, predictor.sampler):
            batches.append(predictor.sampler.samples(pixels, 0, _without_maps))
            show(min(len(examples), len(batches) * run.batch_size(predictor.sampler)))
    perception = join([batch.perception_logits for batch in batches], axis=1)
    attention = join([batch.attention_logits for batch in batches], axis=1)
    if attention is None:
        fitted = Temperatures(
            perception=fit_backbone_temperature(np.asarray(perception), examples.targets)
        )
    else:
        rule = RULES[run.config.predict.rule]
        fitted = fit_branch_temperatures(
            np.asarray(attention), np.asarray(perception), examples.targets, rule
        )
    return fitted, join([predictor.from_samples(batch, fitted) for batch in batches])


def _without_maps(sampled: Sampled) -> Sampled:
    return sampled._replace(attention_map=None, evidence=None)


def _one_a_group(examples: Examples, random: np.random.Generator) -> Examples:
    """Keep one picture of each patient or lot, because the bound needs independent trials."""
    if examples.groups is None:
        return examples
    order = random.permutation(len(examples))
    _, firsts = np.unique(examples.groups[order], return_index=True)
    return examples.take(np.sort(order[firsts]))
