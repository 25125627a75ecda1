"""Which recipe should `abn_fast` and `abn_strong` have? CIFAR-100 runs. Repeating it resumes.

    python benchmarks/recipes.py [VARIANT ...] --workers 6

Each variant trains on 44,000 training images, is calibrated on 1,000 others and is scored on 5,000
more. The test set is not used. A variant that has a file in --out is not run again. Several workers
keep a GPU busy while others compile.

With --miniature, a variant takes minutes on a CPU: a narrow model at 16 pixels trains on 6,000 images
from 20 of the classes, is calibrated on 500 and is scored on 3,500.
"""

import argparse
import dataclasses
import functools
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from scipy.special import softmax

from babn_jax import build_classifier, load_config, metrics
from babn_jax.config import Config, Model
from babn_jax.console import quiet, show_table
from babn_jax.data.examples import Examples
from babn_jax.data.pictures.reading import fit_all
from babn_jax.data.sources import read_images
from babn_jax.data.splits import Splits, split
from babn_jax.files import write_json
from babn_jax.models.abn import ABN, Stages
from babn_jax.models.backbones import shallow
from babn_jax.models.layers import Chain, Conv, Dropout, Mode
from babn_jax.process import describe_backend, set_up
from babn_jax.tasks.classification.plan import loss_for
from babn_jax.tasks.pictures.forward import picture_sampler
from babn_jax.tasks.pictures.initial_weights import initial_variables
from babn_jax.tasks.pictures.job import picture_job
from babn_jax.training.loop import run_job
from babn_jax.trust.temperature import fit_branch_temperatures
from babn_jax.uncertainty.branches import RULES
from babn_jax.xla.arithmetic import Arithmetic


class Dropping(shallow.Group):
    """A group with dropout after every convolution."""

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        def conv(x: jax.Array, pool: bool = False) -> jax.Array:
            layer = Conv(self.features, 3, max_pool=pool, kernel_init=shallow.partial_identity)
            return self.dropout(nn.silu(layer(x, mode)), mode)

        x = conv(x, self.pool == "halve")
        if self.pool == "pair_only":
            return x + shallow.enlarge(conv(conv(mode.arithmetic.max_pool_2x2(x))), x.shape)
        return x + conv(conv(x))


def dropping_stages(model: Model, *dropouts: Dropout) -> Stages:
    trunk, *branches = shallow.stages(model, *dropouts)
    stem, *groups = trunk.blocks
    *groups, attention, perception = (
        Dropping(each.features, each.dropout, each.pool) for each in (*groups, *branches)
    )
    return Stages(Chain([stem, *groups]), attention, perception)


DROPPING = dataclasses.replace(shallow.BACKBONE, name="dropping", stages=dropping_stages)
SHORT = {
    "model.widths": (64, 256, 384, 384),
    "model.whitening_floor": 5e-4,
    "model.dropout_rate": 0.2,
    "data.calibration": 0.02,
    "data.certification": 0.1,
    "train.epochs": 12,
    "train.learning_rate": 0.19,
    "train.noise": 0,
}
LONG = SHORT | {
    "model.whitening_floor": 0.1,
    "model.dropout_rate": 0.3,
    "train.epochs": 50,
    "train.learning_rate": 0.22,
    "train.weight_decay": 2,
    "train.label_smoothing": 0.05,
    "train.shift": 3,
    "train.jitter": 0.4,
    "train.cutout": 9,
}
NOISY = LONG | {"train.noise": 0.1}
MIXED = NOISY | {
    "model.dropout_rate": 0.1,
    "train.cutout": 0,
    "train.cutmix": 0.35,
    "train.mixup": 0.15,
    "train.warp": 0.2,
}
SMALL = SHORT | {"model.widths": (32, 128, 192, 192), "train.epochs": 5, "train.batch_size": 384}
VARIANTS: dict[str, dict[str, Any]] = {
    "small": SMALL,
    "small_noise": SMALL | {"train.noise": 0.1},
    "small_noise_floor": SMALL | {"train.noise": 0.08, "model.whitening_floor": 0.03},
    "short": SHORT,
    "short_noise": SHORT | {"train.noise": 0.1},
    "short_noise_floor": SHORT | {"train.noise": 0.08, "model.whitening_floor": 0.03},
    "long": LONG,
    "noise": NOISY,
    "cutmix": NOISY | {"train.cutout": 0, "train.cutmix": 0.6},
    "mixup": NOISY | {"train.cutout": 0, "train.mixup": 0.6},
    "warp": NOISY | {"train.warp": 0.25},
    "mixed": MIXED,
    "mixed_slower": MIXED | {"train.learning_rate": 0.11},
    "mixed_deeper": MIXED | {"model.pairs": 2},
    "mixed_channels": MIXED
    | {
        "model.backbone": DROPPING,
        "model.dropout_sites": "everywhere",
        "model.dropout_unit": "channel",
    },
    "mixed_25": MIXED | {"train.epochs": 25},
    "mixed_100": MIXED | {"train.epochs": 100},
}


def config_of(name: str, data: str) -> Config:
    return load_config("abn_fast").replace(VARIANTS[name] | {"data.sources": data})


def in_miniature(config: Config) -> tuple[Config, Splits]:
    config = config.replace(
        {
            "model.widths": (32, 96, 128, 128),
            "data.image_size": 16,
            "data.calibration": 0.05,
            "data.certification": 0.35,
            "train.batch_size": 300,
            "train.resolutions": (),
            "train.shift": (config.train.shift + 1) // 2,
            "train.cutout": (config.train.cutout + 1) // 2,
        }
    )

    def shrunk(examples: Examples) -> Examples:
        kept = examples.take(np.flatnonzero(examples.targets % 5 == 0))
        return Examples(fit_all(kept.inputs, config.data).pixels, kept.targets // 5)

    return config, Splits(*map(shrunk, splits_of(config)))


def splits_of(config: Config) -> Splits:
    return split(read_images(config.data), config.data, config.seed)


def petaflop(config: Config, model: ABN, count: int) -> float:
    """Of the convolutions, with a gradient counted as two more passes."""
    operations = []

    class Counting(Arithmetic):
        def convolve(self, x: jax.Array, kernel: jax.Array, *options: Any) -> jax.Array:
            y = super().convolve(x, kernel, *options)
            operations.append(2 * kernel.size * y.shape[1] * y.shape[2])
            return y

    sides = config.train.resolutions or (config.data.image_size,)
    for side in sides:
        initialise = functools.partial(model.init, arithmetic=Counting())
        jax.eval_shape(initialise, jax.random.key(0), np.zeros((1, side, side, 3), np.float32))
    return 3 * sum(operations) / len(sides) * count * config.train.epochs / 1e15


def measure(config: Config, splits: Splits) -> dict[str, Any]:
    names = tuple(map(str, np.unique(splits.train.targets)))
    model = build_classifier(config.model, len(names))
    start = initial_variables(config, model, splits.train, names).variables
    variables = run_job(picture_job(config, model, start, splits.train, loss_for(config)))
    sampler = picture_sampler(model, variables, config, 10, with_evidence=False)

    def logits(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return sampler.samples(images, 0, lambda sampled: sampled[:2])

    calibration, images, labels = (
        splits.calibration,
        splits.certification.inputs,
        splits.certification.targets,
    )
    temperatures = fit_branch_temperatures(
        *logits(calibration.inputs), calibration.targets, RULES["mean"]
    )

    def branches(images: np.ndarray) -> list[np.ndarray]:
        pairs = zip(logits(images), temperatures, strict=True)
        return [softmax(each / divisor, -1).mean(0) for each, divisor in pairs]

    noise = np.random.default_rng(0).normal(0, 0.04 * 255, images.shape)
    attention, perception = branches(images)
    probs, noisy = (attention + perception) / 2, (images + noise).clip(0, 255).astype(np.uint8)
    return {
        "top1": metrics.top_k(probs, labels),
        "top5": metrics.top_k(probs, labels, 5),
        "attention": metrics.top_k(attention, labels),
        "perception": metrics.top_k(perception, labels),
        "under_noise": metrics.top_k(sum(branches(noisy)) / 2, labels),
        "nll": metrics.nll(probs, labels),
        "ece": metrics.ece(probs, labels),
        "petaflop": petaflop(config, model, len(splits.train)),
        "backend": describe_backend(),
    }


def run_variant(name: str, data: str, out: Path, miniature: bool) -> None:
    config = config_of(name, data)
    with quiet():
        task = in_miniature(config) if miniature else (config, splits_of(config))
        write_json(out / f"{name}.json", measure(*task))


def row(name: str, result: dict[str, Any]) -> list[str]:
    shares = (result[key] for key in ("top1", "top5", "attention", "perception", "under_noise"))
    return [
        name,
        f"{result['petaflop']:.3g}",
        *(f"{100 * share:.1f}" for share in shares),
        *(f"{result[key]:.3f}" for key in ("nll", "ece")),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("variants", nargs="*", help=f"by default all: {', '.join(VARIANTS)}")
    parser.add_argument("--data", default="cifar100", help="or a CIFAR-100 binary folder")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--miniature", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/recipes"))
    options = parser.parse_args()
    if unknown := set(options.variants) - set(VARIANTS):
        parser.error(f"unknown variants: {', '.join(sorted(unknown))}")
    if options.miniature:
        options.out /= "miniature"
    options.out.mkdir(parents=True, exist_ok=True)
    paths = {name: options.out / f"{name}.json" for name in options.variants or VARIANTS}
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers share a GPU
    with ProcessPoolExecutor(
        options.workers, multiprocessing.get_context("spawn"), set_up, (None, None, True)
    ) as pool:
        missing = [name for name, path in paths.items() if not path.exists()]
        shared = options.data, options.out, options.miniature
        for job in [pool.submit(run_variant, each, *shared) for each in missing]:
            job.result()
    columns = "PFLOP", "top-1", "top-5", "attention", "perception", "4% noise", "NLL", "ECE"
    rows = [row(name, json.loads(path.read_text())) for name, path in paths.items()]
    show_table(["variant", *columns], rows)
