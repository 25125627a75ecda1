"""Which score notices a new class? A CIFAR-100 model is trained without every tenth class.

    python benchmarks/unfamiliar_scores.py --data CIFAR_FOLDER

The scores tell held-out training images of the other classes from the training images of those ten.
Neither the test set nor CIFAR-10 is used.
"""

import argparse
from pathlib import Path

import numpy as np
from recipes import VARIANTS, config_of
from scipy.special import logsumexp
from sklearn.covariance import oas

import babn_jax as babn
from babn_jax.console import show_table
from babn_jax.data.sources import read_images
from babn_jax.data.splits import split
from babn_jax.trust.familiarity import nearest_distance

CLASS_MEAN, SHORTNESS = "nearest class mean", "shortness of the last features"


def without_every_tenth_class(source: Path, folder: Path) -> np.ndarray:
    """Write the rest as a CIFAR folder, and return the training images that were left out."""
    records = np.fromfile(source / "train.bin", np.uint8).reshape(-1, 3074)
    is_new = records[:, 1] % 10 == 9
    folder.mkdir(parents=True, exist_ok=True)
    records[~is_new].tofile(folder / "train.bin")
    records[~is_new][:1].tofile(folder / "test.bin")  # the layout needs one
    (folder / "fine_label_names.txt").write_bytes((source / "fine_label_names.txt").read_bytes())
    return records[is_new, 2:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)


def relative_mahalanobis(known: np.ndarray, labels: np.ndarray, x: np.ndarray) -> np.ndarray:
    def squared(centres: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        root = np.linalg.cholesky(np.linalg.inv(oas(residuals)[0]))
        white = x @ root
        return np.min([np.square(white - centre).sum(1) for centre in centres @ root], axis=0)

    classes, numbers = np.unique(labels, return_inverse=True)
    centres = np.stack([known[labels == label].mean(0) for label in classes])
    return squared(centres, known - centres[numbers]) - squared(known.mean(0)[None], known)


def scores(run: babn.Classifier, train: tuple, images: np.ndarray) -> dict[str, np.ndarray]:
    (answers,) = run.predict_at_each(images, [run.temperature], "")
    last = answers.last_features
    logits = run.sampler().samples(images, 0, lambda sampled: sampled[:2])
    energy = -sum(
        logsumexp(each.mean(0) / t, -1) for each, t in zip(logits, run.temperature, strict=True)
    )
    return {
        "entropy": answers.entropy,
        "distance of the trunk's features": run.gates.distance(answers),
        "nearest training image": nearest_distance(run.gates.stored["known_features"], last),
        CLASS_MEAN: run.gates.class_distance(answers),
        "relative Mahalanobis": relative_mahalanobis(*train, last),
        "energy": energy,
        SHORTNESS: -np.linalg.norm(last, axis=1),
        "the gate": run.gates.strangeness(answers),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="a CIFAR-100 binary folder")
    parser.add_argument("--variant", choices=VARIANTS, default="mixed", help="of recipes.py")
    parser.add_argument("--out", type=Path, default=Path("runs/unfamiliar_scores"))
    options = parser.parse_args()
    babn.set_up(split_cpu=True)
    new = without_every_tenth_class(options.data, options.out / "data")
    config = config_of(options.variant, str(options.out / "data"))
    run = babn.train(
        config.replace({"predict.samples": 10, "predict.rule": "mean"}), options.out / "run"
    )
    splits = split(read_images(run.config.data), run.config.data, run.config.seed)
    some = splits.train.take(slice(10_000))
    train = run.predict_without_dropout(some.inputs).last_features, some.targets
    familiar, other = (scores(run, train, each) for each in (splits.certification.inputs, new))

    def auroc(weights: dict[str, float]) -> str:
        sums = (
            sum(weight * of[name] / familiar[name].std() for name, weight in weights.items())
            for of in (familiar, other)
        )
        return f"{babn.metrics.auroc(*sums):.3f}"

    rows = [
        [name, *(auroc({"entropy": weight, name: 1}) for weight in (0, 1 / 3, 1, 3))]
        for name in familiar
    ]
    show_table(["AUROC of", "alone", "3:1 with entropy", "1:1", "1:3"], rows)
    rows = [
        [str(e), *(auroc({CLASS_MEAN: 1, "entropy": e, SHORTNESS: s}) for s in (0, 0.5, 1))]
        for e in (0.5, 1, 2)
    ]
    show_table(["The class mean with entropy at", "shortness at 0", "0.5", "1"], rows)
