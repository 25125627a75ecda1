import numpy as np
import pytest
from helpers import TINY, babn
from PIL import Image
from scipy.spatial.distance import cdist

import babn_jax
from babn_jax.data.sources import read_images
from babn_jax.data.splits import split
from babn_jax.tasks.classification import calibration


def test_the_gate_knows_each_of_many_classes_by_its_mean(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    for label in range(20):
        (folder := tmp_path / "data" / f"{label:02}").mkdir(parents=True)
        colour = random.integers(0, 128, 3)
        for number in range(6):
            pixels = colour + random.integers(0, 128, (16, 16, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    monkeypatch.setattr(calibration, "_FEATURE_IMAGES", 3)  # a draw that misses most classes
    flags = "--data", tmp_path / "data", "--workdir", tmp_path / "run"
    assert babn("train", *TINY, "--config.data.cross_fit=False", *flags) == 0

    run = babn_jax.load(tmp_path / "run")
    train, held_out, *_ = split(read_images(run.config.data), run.config.data, run.config.seed)
    known = run.predict_without_dropout(train.inputs).last_features
    means = np.stack([known[train.targets == label].mean(0) for label in range(20)])
    (answers,) = run.predict_at_each(held_out.inputs, [run.temperature], "")
    to_classes = cdist(answers.last_features, means, "cosine").min(1)
    assert run.gates.class_distance(answers) == pytest.approx(to_classes, rel=0.01)
    assert run.gates.stored["max_class_distance"] == pytest.approx(to_classes.max(), rel=0.05)
    nearest = cdist(answers.last_features, known, "cosine").min(1)
    new = nearest / nearest.std() + 3 * answers.entropy / answers.entropy.std()
    found = run.gates.signs_of_a_new_class(answers) @ run.gates.stored["new_class_weights"]
    assert found == pytest.approx(new / new.max(), abs=0.02)
