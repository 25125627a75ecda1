"""Does the default picture model tell CIFAR-10 from CIFAR-100? Repeating it resumes.

    python benchmarks/pretrained_gate.py [--data cifar100] [--ood cifar10]

It trains with the default settings on 20 random training images of each class. Then 1,000 random
test images are set against 1,000 unfamiliar ones.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import babn_jax as babn
from babn_jax.config import Data
from babn_jax.console import show_table
from babn_jax.data.examples import Dataset, Use
from babn_jax.data.sources import read_images
from babn_jax.tasks.pictures.examples import evaluation_examples, unlabelled_images

PER_CLASS, SCORED = 20, 1000


def shuffled(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def write_class_folders(dataset: Dataset, folder: Path) -> None:
    rows = np.flatnonzero(dataset.uses == Use.TRAIN)
    train = dataset.examples.take(rows[shuffled(len(rows))])
    for label, name in enumerate(dataset.class_names):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(train.inputs[train.targets == label][:PER_CLASS]):
            Image.fromarray(image).save(folder / name / f"{number}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", default="cifar100", help="or a CIFAR-100 binary folder")
    parser.add_argument("--ood", default="cifar10", help="or a folder of pictures")
    parser.add_argument("--out", type=Path, default=Path("runs/pretrained_gate"))
    options = parser.parse_args()
    babn.set_up(split_cpu=True)
    write_class_folders(read_images(Data(sources=(options.data,))), options.out / "data")
    config = babn.load_config("pictures").replace({"data.sources": str(options.out / "data")})
    run = babn.train(config, options.out / "run")

    test = evaluation_examples(run, options.out / "run", options.data).examples
    test = test.take(shuffled(len(test))[:SCORED])
    new = unlabelled_images(run, options.ood)
    new = new[shuffled(len(new))[:SCORED]]
    answers = [run.predict(np.asarray(images)) for images in (test.inputs, new)]
    print(f"Top-1: {np.mean(answers[0].label == test.targets):.1%}")
    scores = {
        "the gate": run.gates.strangeness,
        "entropy": lambda each: each.entropy,
        "Mahalanobis distance": run.gates.distance,
    }
    show_table(
        ["score", "AUROC"],
        [[name, f"{babn.metrics.auroc(*map(of, answers)):.3f}"] for name, of in scores.items()],
    )
    flagged = (run.gates.unfamiliar(each).mean() for each in answers)
    print("Flagged: {:.1%} of the test images, and {:.1%} of the others.".format(*flagged))
