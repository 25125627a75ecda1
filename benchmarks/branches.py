"""Which designs make the entropy rule beat both branches? Small CIFAR-100 runs. Repeating it resumes.

    python benchmarks/branches.py [VARIANT ...]

Each variant trains a half-width model at 16 pixels on 20,000 training images, is calibrated on 1,000
others and is scored on 8,000 more. The test set is not used. A variant that has a file in --out is
not run again.
"""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from babn_jax import build_classifier, load_config, metrics
from babn_jax.config import Config
from babn_jax.console import show_table
from babn_jax.data.examples import Examples
from babn_jax.data.pictures.reading import fit_all
from babn_jax.data.sources import read_images
from babn_jax.data.splits import Splits, split
from babn_jax.files import write_json
from babn_jax.process import set_up
from babn_jax.runs.folder import Settings
from babn_jax.tasks.classification.calibration import Fold, calibrate
from babn_jax.tasks.classification.classifier import Classifier
from babn_jax.tasks.classification.plan import loss_for
from babn_jax.tasks.pictures.initial_weights import initial_variables
from babn_jax.tasks.pictures.job import picture_job
from babn_jax.training.loop import run_job
from babn_jax.uncertainty.branches import RULES
from babn_jax.uncertainty.prediction import UNCALIBRATED, Prediction

SMALL = {
    "model.widths": (32, 128, 192, 192),
    "model.pooled_attention": True,
    "model.dropout_rate": 0.1,
    "data.image_size": 16,
    "data.calibration": 0.02,
    "data.certification": 0.16,
    "train.epochs": 14,
    "train.batch_size": 512,
    "train.learning_rate": 0.14,
    "train.label_smoothing": 0.2,
    "train.shift": 1,
    "train.noise": 0,
    "train.positive_map": False,
    "model.whitening_floor": 5e-4,
    "train.resolutions": (),
    "train.precision": "bfloat16",
    "predict.samples": 10,
    "predict.mirror": False,
    "predict.rule": "entropy",
}
_LOW_SMOOTHING = {"model.dropout_rate": 0.3, "train.label_smoothing": 0.05}
VARIANTS: dict[str, dict[str, Any]] = {
    "equal": {},
    "narrow_attention": {"model.widths": (32, 128, 64, 256), "model.pooled_attention": False},
    "unpooled_attention": {"model.pooled_attention": False},
    "no_dropout": {"model.dropout_rate": 0},
    "rate_0.3": {"model.dropout_rate": 0.3},
    "channel": {"model.dropout_unit": "channel"},
    "everywhere": {"model.dropout_sites": "everywhere"},
    "no_smoothing": {"train.label_smoothing": 0},
    "learning_rate_0.07": {"train.learning_rate": 0.07},
    "learning_rate_0.24": {"train.learning_rate": 0.24},
    "cutout": {"train.cutout": 5, "train.shift": 2},
    "rate_0.3_decay": _LOW_SMOOTHING | {"train.weight_decay": 1},
    "rate_0.3_zoom": _LOW_SMOOTHING | {"train.zoom": 0.3},
}
TRAINING_IMAGES = 20_000


def small_splits(config: Config) -> Splits:
    splits = split(read_images(config.data), config.data, config.seed)

    def shrink(examples: Examples) -> Examples:
        inputs = fit_all(examples.inputs, config.data).pixels
        return dataclasses.replace(examples, inputs=inputs)

    return Splits(
        shrink(splits.train.take(slice(TRAINING_IMAGES))),
        shrink(splits.calibration),
        certification=splits.certification.take(slice(0)),
        test=shrink(splits.certification),
    )


def measure(config: Config, splits: Splits) -> dict[str, Any]:
    names, scored = tuple(map(str, range(100))), splits.test
    model = build_classifier(config.model, len(names))
    start = initial_variables(config, model, splits.train, names).variables
    variables = run_job(picture_job(config, model, start, splits.train, loss_for(config)))
    run = Classifier(Settings(config=config, class_names=names), variables, {})
    run.use_calibration(calibrate(run, [Fold(variables, *splits[:3])]))
    answers = run.predict_at_each(scored.inputs, [run.temperature, UNCALIBRATED], "Scoring")
    calibrated, uncalibrated = (compare_rules(each, scored.targets) for each in answers)
    return calibrated | {"uncalibrated": uncalibrated}


def compare_rules(answers: Prediction, labels: np.ndarray) -> dict[str, Any]:
    branches = answers.attention_probs, answers.perception_probs
    probs = {name: np.asarray(rule(*branches).probs) for name, rule in RULES.items()}
    right = {name: each.argmax(axis=1) == labels for name, each in probs.items()}
    better = max(right["attention"], right["perception"], key=np.mean)
    return {
        "top1": {name: float(each.mean()) for name, each in right.items()},
        "gain": metrics.paired_difference(right["entropy"], better)._asdict(),
        "top5": metrics.top_k(probs["entropy"], labels, 5),
        "nll": metrics.nll(probs["entropy"], labels),
        "ece": metrics.ece(probs["entropy"], labels),
    }


def row(name: str, result: dict[str, Any]) -> list[str]:
    gain = "{:+.2f} ({:.2f} to {:.2f})".format(*(100 * each for each in result["gain"].values()))
    uncalibrated = result["uncalibrated"]["top1"]["entropy"]
    accuracies = [*(result["top1"][rule] for rule in RULES), uncalibrated]
    return [name, *(f"{100 * each:.2f}" for each in accuracies), gain, f"{result['nll']:.3f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("variants", nargs="*", help=f"by default all: {', '.join(VARIANTS)}")
    parser.add_argument("--data", default="cifar100", help="or a CIFAR-100 binary folder")
    parser.add_argument("--out", type=Path, default=Path("runs/branches"))
    options = parser.parse_args()
    if unknown := set(options.variants) - set(VARIANTS):
        parser.error(f"unknown variants: {', '.join(sorted(unknown))}")
    set_up(split_cpu=True)
    base = load_config("abn_fast").replace(SMALL | {"data.sources": options.data})
    splits, rows = small_splits(base), []
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.variants or VARIANTS:
        path = options.out / f"{name}.json"
        if not path.exists():
            write_json(path, measure(base.replace(VARIANTS[name]), splits))
        rows.append(row(name, json.loads(path.read_text())))
    show_table(["variant", *RULES, "entropy, uncalibrated", "gain over the better", "NLL"], rows)
