import json

import numpy as np
import pytest
from helpers import TINY, babn, square
from PIL import Image

import babn_jax
from babn_jax.tasks.pictures.members import members_of
from babn_jax.uncertainty.prediction import UNCALIBRATED

IMAGES = np.stack([square(n % 3, np.random.default_rng(n)) for n in range(9)])
NO_DROPOUT = "--config.model.dropout_rate=0", "--config.predict.rule=mean"


def train(pictures, folder, *flags):
    assert babn("train", *TINY, "--data", pictures, "--workdir", folder, *flags) == 0
    return folder


@pytest.fixture(scope="module")
def members(pictures, picture_run, tmp_path_factory):
    return picture_run, train(pictures, tmp_path_factory.mktemp("other"), "--config.train.member=1")


@pytest.fixture(scope="module")
def joined(members, tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined")
    assert babn("ensemble", *members, "--workdir", folder) == 0
    return folder


def test_members_without_dropout_are_the_samples(pictures, tmp_path):
    flags = *NO_DROPOUT, "--config.predict.mirror=True"
    folders = [
        train(pictures, tmp_path / str(n), *flags, f"--config.train.member={n}") for n in (0, 1)
    ]
    run, alone = babn_jax.ensemble(folders, tmp_path / "both"), [*map(babn_jax.load, folders)]
    for each in (run, *alone):
        each.temperature = UNCALIBRATED
    both, each = run.predict(IMAGES), [member.predict(IMAGES) for member in alone]
    probs = np.mean([answer.probs for answer in each], axis=0, dtype=np.float64)
    aleatoric = np.mean([answer.aleatoric for answer in each], axis=0)
    assert both.probs == pytest.approx(probs, abs=1e-5)
    assert both.epistemic == pytest.approx(-(probs * np.log(probs)).sum(1) - aleatoric, abs=1e-4)
    maps = [answer.attention_map for answer in each]
    assert both.attention_std == pytest.approx(np.std(maps, axis=0), abs=1e-4)
    assert both.attention_std.max() > 0.01
    assert run.notes == ["This is an ensemble of 2 runs."]


def test_an_ensemble_is_a_run_like_any_other(joined, members, pictures, tmp_path, capsys):
    run, first = babn_jax.load(joined), babn_jax.load(members[0])
    assert run.gates.held_out.labels.tolist() == first.gates.held_out.labels.tolist()
    assert run.gates.held_out.scores.tolist() != first.gates.held_out.scores.tolist()
    assert run.bound().threshold is not None and len(members_of(run.variables)) == 2
    flags = "--workdir", joined, pictures / "test", "--out", tmp_path / "answers.csv"
    assert babn("predict", *flags, "--maps", tmp_path / "maps") == 0
    small = np.ascontiguousarray(IMAGES[:, :16, :16])
    answer, pure = run.predict(small), run.as_function()(small)
    assert np.asarray(pure["probs"]) == pytest.approx(answer.probs, abs=1e-4)
    assert np.asarray(pure["evidence_map"]) == pytest.approx(answer.evidence_map, abs=1e-3)
    assert babn("train", "--start-from", joined, "--data", pictures, "--workdir", tmp_path / "on")
    assert "one of its members" in capsys.readouterr().err


def test_compare_pairs_each_run_with_the_first(joined, members, tmp_path, capsys):
    (tmp_path / "odd").mkdir()
    for n, noise in enumerate(np.random.default_rng(0).integers(0, 256, (12, 16, 16, 3), np.uint8)):
        Image.fromarray(noise).save(tmp_path / "odd" / f"{n}.png")
    flags = "--ood", tmp_path / "odd", "--out", tmp_path / "side.html"
    assert babn("compare", members[1], joined, *flags) == 0
    one, both = (json.loads((run / "metrics.json").read_text()) for run in (members[1], joined))
    gap, printed = f"{both['nll'] - one['nll']:+z.3f}±", capsys.readouterr().out
    assert gap in printed and gap in (tmp_path / "side.html").read_text()
    assert printed.count("±") == 4 and str(tmp_path) not in json.dumps(both)
    assert "AUROC is the gate's" in printed and "paired 95% interval" in printed

    (joined / "per_image.safetensors").unlink()
    assert babn("compare", members[1], joined, *flags) == 0
    printed = capsys.readouterr().out
    assert "run babn eval again" in printed and "paired 95% interval" not in printed
    assert babn("compare", joined, "--ood", "digits", *flags[2:]) == 1


def test_runs_that_cannot_be_joined_are_refused(members, table_run, pictures, tmp_path, capsys):
    first, second = members
    resplit = train(pictures, tmp_path / "resplit", "--config.seed=1")
    plain = train(pictures, tmp_path / "plain", *NO_DROPOUT)
    for folders, cause in [
        ([first], "two or more"),
        ([first, first], "same weights"),
        ([first, resplit], "void the bound"),
        ([first, plain], "model.dropout_rate"),
        ([first, table_run], "regression"),
    ]:
        assert babn("ensemble", *folders, "--workdir", tmp_path / "new") == 1
        assert cause in capsys.readouterr().err and not (tmp_path / "new").exists()
    assert babn("ensemble", first, second, "--workdir", plain) == 1
    assert "holds a run already" in capsys.readouterr().err
