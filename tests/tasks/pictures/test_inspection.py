"""The default picture model, on a tiny trunk, from a folder to its maps."""

import json
import signal

import numpy as np
import pytest
from helpers import babn, read_rows, start, stop_midway, weights
from PIL import Image
from transformers_helpers import write_parts

import babn_jax
from babn_jax.runs import feature_cache
from babn_jax.tasks.pictures.given import as_pictures


def test_a_small_defect_is_found_and_shown_and_a_good_part_is_dark(parts_run, tmp_path, capsys):
    new = write_parts(tmp_path, dict.fromkeys(("good", "red", "blue"), 12), seed=1)
    assert (
        babn(
            "eval",
            "--workdir",
            parts_run,
            "--data",
            new,
            "--masks",
            tmp_path / "masks",
            "--out",
            tmp_path,
        )
        == 0
    )
    results = json.loads((tmp_path / "metrics.json").read_text())
    assert results["balanced_accuracy"] > 0.9 and results["defects"]["auroc"] > 0.98
    assert results["masks"]["count"] == 24
    assert results["masks"]["pointing"] > 0.9 and results["masks"]["centred"]["pointing"] < 0.3
    assert "can be trusted" in results["maps"]["verdict"] and "top-5" not in capsys.readouterr().out
    assert np.sum(results["confusion_matrix"], axis=1).tolist() == [12] * 3
    assert "of 24</b> defects" in (tmp_path / "report.html").read_text()

    run = babn_jax.load(parts_run)
    good, red = (run.predict(sorted((new / name).iterdir())) for name in ("good", "red"))
    assert np.median(good.evidence_map.max(axis=(1, 2))) < 0.25
    assert np.median(red.evidence_map.max(axis=(1, 2))) > 0.5 and red.evidence_std.max() > 0
    assert (
        babn(
            "predict",
            "--workdir",
            parts_run,
            new,
            "--out",
            tmp_path / "out.csv",
            "--maps",
            tmp_path / "maps",
        )
        == 0
    )
    brightest = {
        name: np.median(
            [np.asarray(Image.open(path))[..., 0].max() for path in tmp_path.glob(f"maps/{name}_*")]
        )
        for name in ("good", "blue")
    }
    assert brightest["good"] < 100 < 120 < brightest["blue"]


def test_stored_features_give_the_scores_that_the_pictures_do(parts_run):
    run = babn_jax.load(parts_run)
    held_out = babn_jax.evaluation_examples(run, parts_run).examples
    scores, evidence = run.gates.scores(run.predict(held_out.inputs)), run.gates.held_out
    np.testing.assert_allclose(scores, evidence.scores[evidence.models == 0], rtol=0.05)


def test_cross_fitting_holds_every_picture_out_once(parts_run, parts, tmp_path, capsys):
    evidence = babn_jax.load(parts_run).gates.held_out
    assert np.bincount(evidence.labels).tolist() == [40, 80, 40]
    assert np.bincount(evidence.models).tolist() == [32] * 5
    flags = "--workdir", parts_run, parts, "--out", tmp_path / "out.csv"
    assert babn("predict", *flags, "--max-miss", 0.15) == 0
    said = capsys.readouterr().out
    assert "4 that were trained like it" in said and "at most 15% of defects pass as good" in said


def test_more_labels_run_the_trunk_only_on_what_is_new(
    parts_run, small_flags, parts, tmp_path, capsys
):
    added = sorted(write_parts(tmp_path, {"red": 3}, seed=2).rglob("*.png"))
    (tmp_path / "more.csv").write_text("path,label\n" + "".join(f"{path},red\n" for path in added))
    assert (
        babn(
            "train",
            *small_flags,
            "--data",
            parts,
            tmp_path / "more.csv",
            "--workdir",
            tmp_path / "run",
        )
        == 0
    )
    assert "Reused the trunk's features of 256 of 262 views" in capsys.readouterr().out


def test_it_resumes_to_identical_weights_with_no_cache_and_no_download(
    parts_run, small_flags, parts, tmp_path, monkeypatch
):
    command = (
        "train",
        *small_flags,
        "--data",
        parts,
        "--good",
        "Good",
        "--workdir",
        tmp_path / "run",
    )
    stop_midway(
        [start(*command, "--config.train.checkpoint_seconds=0")], tmp_path / "run", signal.SIGTERM
    )
    (tmp_path / "a file").touch()
    monkeypatch.setattr(feature_cache, "cache_folder", lambda: tmp_path / "a file")
    monkeypatch.setattr("babn_jax.runs.pretrained.Pretrained.arrays", None)
    assert babn(*command) == 0
    np.testing.assert_equal(weights(tmp_path / "run"), weights(parts_run))


def test_one_setting_tunes_the_last_block_and_no_other(parts_run, small_flags, parts, tmp_path):
    flags = "--config.model.tuned_blocks=1", "--config.train.steps=30"
    assert babn("train", *small_flags, *flags, "--data", parts, "--workdir", tmp_path) == 0
    frozen, tuned = weights(parts_run), weights(tmp_path)
    changes = {
        name: np.abs(tuned[name] - frozen[name]).max() for name in frozen if "/trunk/" in name
    }
    assert {name.split("/")[2] for name, change in changes.items() if change} == {
        "blocks_1",
        "norm",
    }
    assert max(changes.values()) < 0.01


def test_fine_tuning_keeps_the_good_class(parts_run, parts, tmp_path):
    for _ in range(2):  # the same command is the same run
        assert (
            babn(
                "train",
                "--start-from",
                parts_run,
                "--config.train.steps=10",
                "--data",
                parts,
                "--workdir",
                tmp_path,
            )
            == 0
        )
    assert babn_jax.load(tmp_path).model.good == 1


def test_tiles_find_a_pinhole_in_a_large_picture(small_flags, tmp_path):
    large = {"size": (384, 256), "mark": 6}
    photos = write_parts(tmp_path / "old", {"good": 30, "red": 30}, seed=0, **large)
    new = write_parts(tmp_path, {"good": 7, "red": 7}, seed=1, **large)
    flags = "--good", "good", "--tiles", "6x4", "--config.train.steps=150"
    assert babn("train", *small_flags, *flags, "--data", photos, "--workdir", tmp_path / "run") == 0
    results = babn_jax.evaluate(tmp_path / "run", new, masks=tmp_path / "masks")
    assert results["top1"] > 0.9 and results["masks"]["pointing"] == 1
    answer = babn_jax.load(tmp_path / "run").predict(new / "red" / "1_0.png")
    assert answer.evidence_map.shape == (1, 64, 96)


def test_the_labelling_commands_work_on_stored_features(parts_run, small_flags, parts, tmp_path):
    rounds = "--rounds", 1, "--seeds", 1, "--config.data.test=0.2", "--config.train.steps=100"
    assert babn("simulate", *small_flags, *rounds, "--data", parts, "--workdir", tmp_path) == 0
    assert (
        json.loads((tmp_path / "simulation.json").read_text())["runs"]["margin"]["0"][1]["test"]
        > 0.6
    )
    pool = write_parts(tmp_path, {"red": 4}, seed=3)
    assert (
        babn("suggest", "--workdir", parts_run, pool, "--count", 2, "--out", tmp_path / "next.csv")
        == 0
    )
    assert len(read_rows(tmp_path / "next.csv")) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--good", "god"], "Did you mean 'good'"),
        (["--config.model.depth=6"], "have model.depth = 2, not 6"),
        (["--config.model.backbone=resnet"], "have model.backbone = vit, not resnet"),
        (["--config.model.tuned_blocks=3"], "at most the depth"),
    ],
)
def test_a_mistake_is_named_before_the_trunk_runs(
    small_flags, parts, tmp_path, capsys, flags, message
):
    assert babn("train", *small_flags, *flags, "--data", parts, "--workdir", tmp_path / "run") == 1
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_an_ensemble_holds_a_frozen_trunk_once(small_flags, parts, parts_run, tmp_path):
    flags = "--data", parts, "--good", "Good", "--config.train.member=1"
    assert babn("train", *small_flags, *flags, "--workdir", tmp_path / "other") == 0
    members = [babn_jax.load(folder) for folder in (parts_run, tmp_path / "other")]
    run = babn_jax.ensemble([parts_run, tmp_path / "other"], tmp_path / "both")
    assert "trunk" in run.variables["params"]
    assert "trunk" not in run.variables["members"]["1"]["params"]
    assert len(run.gates.held_out.labels) == (members[0].gates.held_out.models == 0).sum()
    paths = sorted(parts.glob("*/*.png"))[::20]
    alone = [
        member.predict_without_dropout(as_pictures(paths, run.config.data)) for member in members
    ]
    both = run.predict_without_dropout(as_pictures(paths, run.config.data))
    assert both.probs == pytest.approx((alone[0].probs + alone[1].probs) / 2, abs=1e-4)
