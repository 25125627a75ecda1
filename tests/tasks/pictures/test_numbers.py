"""A number from a picture."""

import json

import numpy as np
import pytest
from helpers import TINY, babn, read_rows
from PIL import Image

import babn_jax
from babn_jax.runs.folder import read_seen


def write_stains(folder, count, seed):
    """The number is 100 plus the side of a white square, with noise of deviation 1."""
    random, lines = np.random.default_rng(seed), ["Path;line;Size"]
    folder.mkdir(exist_ok=True)
    for number in range(count):
        image, side = random.integers(40, 70, (64, 64), np.uint8), random.integers(6, 30)
        top, left = random.integers(0, 64 - side, 2)
        image[top : top + side, left : left + side] = 255
        Image.fromarray(image).save(folder / f"{number}.png")
        lines.append(
            f"{number}.png;A;{100 + side + random.normal():.2f}".replace(".", ",").replace(
                ",png", ".png"
            )
        )
    (folder / "list.csv").write_text("\n".join(lines))
    return folder / "list.csv"


@pytest.fixture(scope="module")
def stains(tmp_path_factory):
    return write_stains(tmp_path_factory.mktemp("stains"), 400, seed=0)


def test_the_pictures_are_learned_from_with_intervals_a_map_and_a_report(
    small_flags, stains, tmp_path, capsys
):
    folder, new = tmp_path / "run", write_stains(tmp_path / "new", 200, seed=1)
    assert (
        babn(
            "train",
            *small_flags,
            "--config.train.steps=900",
            "--data",
            stains,
            "--target",
            "size",
            "--workdir",
            folder,
        )
        == 0
    )
    assert "Unused columns: line." in capsys.readouterr().out
    assert babn_jax.evaluate(folder)["count"] == 40
    assert babn("eval", "--workdir", folder, "--data", new) == 0
    results = json.loads((folder / "metrics.json").read_text())
    assert (
        results["count"] == 200 and results["rmse"] < 3.5 and results["coverage_95"] > 0.87
    )  # a constant gives 7
    assert "Where it looked" in (folder / "report.html").read_text()

    (new.parent / "broken.png").write_text("no picture")
    out = tmp_path / "out.csv"
    assert (
        babn("predict", "--workdir", folder, new.parent, "--out", out, "--maps", tmp_path / "maps")
        == 3
    )
    *rows, broken = read_rows(out)
    assert (
        ",".join(broken)
        == "path,mean,aleatoric_std,epistemic_std,lower,upper,outside,reason,row_digest"
        and not broken["mean"]
    )
    answer = babn_jax.load(folder).predict([row["path"] for row in rows])
    np.testing.assert_allclose([float(row["mean"]) for row in rows], answer.mean, rtol=1e-6)
    assert (answer.epistemic_std > 0).all() and len(list(tmp_path.glob("maps/*"))) == 200
    brightness = answer.evidence_map.max(axis=(1, 2))
    assert np.corrcoef(brightness, answer.mean)[0, 1] > 0.9


def test_any_backbone_for_pictures_can_learn_a_number(stains, tmp_path):
    flags = [flag for flag in TINY if "certification" not in flag]
    # Eight channels under heavy dropout learn only half the slope from some starting weights.
    flags += ["--config.model.widths=(16,16,16)", "--config.model.dropout_rate=0.1"]
    flags += ["--config.train.epochs=12"]
    assert babn("train", *flags, "--data", stains, "--target", "size", "--workdir", tmp_path) == 0
    assert babn_jax.evaluate(tmp_path)["rmse"] < 4  # a constant gives 7


def test_fine_tuning_holds_out_what_its_parent_did(small_flags, stains, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    data = "--data", stains, "--target", "size", "--config.train.steps=10"
    assert babn("train", *small_flags, *data, "--workdir", first) == 0
    assert babn("train", "--start-from", first, *data, "--workdir", second) == 0
    assert read_seen(second, "calibration", "test") == read_seen(first, "calibration", "test")


def test_text_in_the_target_is_named(small_flags, stains, tmp_path, capsys):
    assert (
        babn("train", *small_flags, "--data", stains, "--target", "line", "--workdir", tmp_path)
        == 1
    )
    assert "the 'line' of 0.png is 'A', not a number" in capsys.readouterr().err
