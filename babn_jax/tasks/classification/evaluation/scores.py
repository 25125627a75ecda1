"""Everything that an evaluation derives from one set of samples, as plain JSON values."""

import collections
import hashlib
import os
from typing import NamedTuple

import numpy as np

from babn_jax import metrics
from babn_jax.data.sources import absolute
from babn_jax.models.contract import Arrays
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.statement import statement
from babn_jax.tasks.contract import Results
from babn_jax.trust.held_out import one_of_each
from babn_jax.uncertainty.branches import BRANCH_NAMES, RULES
from babn_jax.uncertainty.prediction import Prediction

RISKS = (0.01, 0.05, 0.1)
COVERAGES = (0.9, 0.95)
_CURVE_POINTS = 40
_MAX_IN_MATRIX = 30  # classes
_SET_THE_QUANTILE = "not measured, because these images set the sets' threshold"
_DROPOUT_OFF, SAMPLED_CONFIDENCE = "dropout-off confidence", "MC confidence"
GATE = "the gate"


class Answers(NamedTuple):
    calibrated: Prediction
    uncalibrated: Prediction  # the same samples at temperature 1
    dropout_off: Prediction
    unmirrored: Prediction | None = None  # where the run also looks at mirror images


def score(run: Classifier, answers: Answers, labels: np.ndarray, is_evidence: bool) -> Results:
    """`is_evidence` says whether some of these pictures set the conformal quantile."""
    final = answers.calibrated
    correct = final.label == labels
    accepted = run.gates.reasons(final, run.bound()) == ""
    right_without_dropout = answers.dropout_off.perception_probs.argmax(axis=1) == labels
    return {
        "count": len(labels),
        **_accuracy(final.probs, labels),
        "balanced_accuracy": metrics.balanced_accuracy(final.probs, labels),
        **_calibration(final.probs, labels),
        "aurc": metrics.aurc(final.entropy, correct),
        "augrc": metrics.augrc(final.entropy, correct),
        "rule": run.config.predict.rule if run.config.model.attention else "perception",
        "temperature": run.temperature._asdict(),
        "before_temperature": _calibration(answers.uncalibrated.probs, labels),
        **_without_mirror(answers.unmirrored, labels),
        "ablation": _ablation(answers, labels),
        "branch_share": {
            name: float(np.mean(final.branch == n)) for n, name in enumerate(BRANCH_NAMES)
        },
        "selective": {
            name: _selective(doubt, right_without_dropout if name == _DROPOUT_OFF else correct)
            for name, doubt in doubts(final, answers.dropout_off).items()
        },
        "conformal": [
            {"asked": coverage, "refused": _SET_THE_QUANTILE}
            if is_evidence
            else _conformal(run, final.probs, labels, coverage)
            for coverage in COVERAGES
        ],
        "decisions": _decisions(run, final, correct),
        **_by_class(final.label, labels, accepted, run.class_names),
        **_defects(run, final, labels, accepted),
    }


def doubts(sampled: Prediction, dropout_off: Prediction) -> dict[str, np.ndarray]:
    """The uncertainty scores. Confidence enters as one minus itself, so that higher is less sure."""
    return {
        _DROPOUT_OFF: 1 - dropout_off.perception_probs.max(axis=1).astype(np.float64),
        SAMPLED_CONFIDENCE: 1 - sampled.confidence.astype(np.float64),
        "entropy": sampled.entropy,
        "mutual information": sampled.epistemic,
    }


def per_image(
    run: Classifier, answers: Answers, labels: np.ndarray, other: Answers | None
) -> Arrays:
    """What `compare` needs for paired intervals."""
    final = answers.calibrated
    true = final.probs[np.arange(len(labels)), labels].astype(np.float64)
    arrays = {
        "correct": final.label == labels,
        "nll": -np.log(true.clip(np.finfo(np.float32).tiny)),
        "doubt": doubts(final, answers.dropout_off)[SAMPLED_CONFIDENCE],
        "strangeness": run.gates.strangeness(final),
    }
    return arrays | (
        {"unfamiliar_strangeness": run.gates.strangeness(other.calibrated)} if other else {}
    )


def source_digest(source: str) -> str:
    """It tells two sources apart, and puts no path into a file that may be published."""
    return hashlib.sha256(os.fsencode(absolute(source))).hexdigest()[:16]


def score_unfamiliar(run: Classifier, familiar: Answers, other: Answers) -> Results:
    def scores(answers: Answers) -> dict[str, np.ndarray]:
        gate = {"feature distance": run.gates.distance, GATE: run.gates.strangeness}
        found = {name: of(answers.calibrated) for name, of in gate.items()}
        extra = {name: values for name, values in found.items() if not np.isnan(values).all()}
        return doubts(answers.calibrated, answers.dropout_off) | extra

    pairs = zip(scores(familiar).items(), scores(other).values(), strict=True)
    reasons = run.gates.reasons(other.calibrated, run.bound())
    return {
        "count": len(reasons),
        "accepted": float(np.mean(reasons == "")),
        "scores": {
            name: {
                "auroc": metrics.auroc(ours, theirs),
                "fpr_at_95_tpr": metrics.fpr_at_tpr(ours, theirs),
            }
            for (name, ours), theirs in pairs
        },
    }


def _accuracy(probs: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {"top1": metrics.top_k(probs, labels), "top5": metrics.top_k(probs, labels, 5)}


def _calibration(probs: np.ndarray, labels: np.ndarray) -> Results:
    bins = metrics.reliability(probs, labels)
    return {
        "nll": metrics.nll(probs, labels),
        "brier": metrics.brier(probs, labels),
        "ece": metrics.ece(probs, labels),
        "reliability": {name: _short(values) for name, values in bins._asdict().items()},
    }


def _without_mirror(answers: Prediction | None, labels: np.ndarray) -> Results:
    if answers is None:
        return {}
    probs = answers.probs
    return {"without_mirror": _accuracy(probs, labels) | _calibration(probs, labels)}


def _ablation(answers: Answers, labels: np.ndarray) -> Results:
    """Each way of answering, with its gain in top-1 over the entropy rule."""
    sampled, plain = answers.calibrated, answers.dropout_off
    ways = {
        "perception, dropout off": plain.perception_probs,
        "perception, MC": sampled.perception_probs,
    }
    baseline = sampled.perception_probs
    if sampled.attention_probs is not None and plain.attention_probs is not None:
        branches = sampled.attention_probs, sampled.perception_probs
        baseline = np.asarray(RULES["entropy"](*branches).probs)
        attention_right = (sampled.attention_probs.argmax(axis=1) == labels)[:, None]
        ways |= {
            "attention, dropout off": plain.attention_probs,
            "attention, MC": sampled.attention_probs,
            "mean of the branches": np.asarray(RULES["mean"](*branches).probs),
            "entropy rule": baseline,
            "whichever is right": np.where(attention_right, *branches),
        }
    return {
        name: _accuracy(probs, labels)
        | {
            "gain": metrics.paired_difference(
                probs.argmax(1) == labels, baseline.argmax(1) == labels
            )._asdict()
        }
        for name, probs in ways.items()
    }


def _selective(doubt: np.ndarray, correct: np.ndarray) -> Results:
    curve = metrics.risk_coverage(doubt, correct)
    points = np.unique(np.searchsorted(curve.coverage, np.linspace(0, 1, _CURVE_POINTS + 1)[1:]))
    return {
        "aurc": metrics.aurc(doubt, correct),
        "augrc": metrics.augrc(doubt, correct),
        "coverage_at_risk": {
            f"{risk:g}": metrics.coverage_at_risk(doubt, correct, risk) for risk in RISKS
        },
        "curve": {name: _short(values[points]) for name, values in curve._asdict().items()},
    }


def _conformal(run: Classifier, probs: np.ndarray, labels: np.ndarray, coverage: float) -> Results:
    held_out = run.gates.held_out
    try:
        sets = metrics.prediction_sets(
            probs, held_out.true_probs[one_of_each(held_out.groups)], coverage
        )
    except ValueError as too_few:
        return {"asked": coverage, "refused": str(too_few)}
    covered = sets[np.arange(len(labels)), labels]
    return {
        "asked": coverage,
        "coverage": float(covered.mean()),
        "mean_size": float(sets.sum(axis=1).mean()),
    }


def _decisions(run: Classifier, prediction: Prediction, correct: np.ndarray) -> Results:
    bound = run.bound()
    reasons = run.gates.reasons(prediction, bound)
    accepted = reasons == ""
    return {
        **bound.ask._asdict(),
        "certified": bound.threshold is not None,
        "statement": statement(run, bound),
        "miss_limit": bound.miss_limit,
        "accepted": float(accepted.mean()),
        "error": float(1 - correct[accepted].mean()) if accepted.any() else None,
        "reasons": dict(collections.Counter(reasons[~accepted].tolist())),
    }


def _defects(
    run: Classifier, prediction: Prediction, labels: np.ndarray, accepted: np.ndarray
) -> Results:
    if (good := run.model.good) is None:
        return {}
    defective, called_good, doubt = (
        labels != good,
        prediction.label == good,
        -prediction.probs[:, good],
    )
    has_both = defective.any() and not defective.all()
    counts = {
        "count": defective,
        "called_good": defective & called_good,
        "passed": defective & called_good & accepted,
        "good_count": ~defective,
        "good_rejected": ~defective & ~called_good & accepted,
    }
    return {
        "defects": {name: int(rows.sum()) for name, rows in counts.items()}
        | {"auroc": metrics.auroc(doubt[~defective], doubt[defective]) if has_both else None}
    }


def _by_class(
    guesses: np.ndarray, labels: np.ndarray, accepted: np.ndarray, names: tuple[str, ...]
) -> Results:
    right = guesses == labels
    true, guessed, hits, missed = (
        np.bincount(part, minlength=len(names)).tolist()
        for part in (labels, guesses, labels[right], labels[accepted & ~right])
    )
    confusions = collections.Counter(zip(labels[~right], guesses[~right], strict=True))
    return {
        "classes": [
            {
                "name": name,
                "count": count,
                "recall": hit / count if count else None,
                "precision": hit / said if said else None,
                "accepted_and_wrong": miss,
            }
            for name, count, said, hit, miss in zip(names, true, guessed, hits, missed, strict=True)
        ],
        "confusions": [
            {"true": names[label], "guess": names[guess], "count": count}
            for (label, guess), count in confusions.most_common(10)
        ],
        "confusion_matrix": metrics.confusion_matrix(guesses, labels, len(names)).tolist()
        if len(names) <= _MAX_IN_MATRIX
        else None,
    }


def _short(values: np.ndarray) -> list[float]:
    return [float(f"{value:.5g}") for value in values]
