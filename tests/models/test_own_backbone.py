"""The docs' example of a user's backbone, and the ways in which it can go wrong."""

import json
import shutil
import signal

import numpy as np
import pytest
from helpers import babn, follow, read_rows, start, stop_midway, weights, write_pictures
from safetensors.numpy import save_file

import babn_jax


@pytest.fixture(scope="module")
def followed(pictures, table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own_backbone")
    (folder / "photos").symlink_to(pictures)
    shutil.copy(table, folder / "measurements.csv")
    write_pictures(folder / "incoming", dict.fromkeys("abc", 3), seed=9)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        follow("own-backbone.md")
    return folder


@pytest.fixture
def here(followed, monkeypatch):
    monkeypatch.chdir(followed)
    return followed


def edited(here, folder, *pairs):
    text = (here / "my_net.py").read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    (folder / "edited.py").write_text(text)
    return folder / "edited.py"


def test_the_example_goes_through_every_command(here):
    scores = json.loads((here / "runs/mine/metrics.json").read_text())
    rows = read_rows(here / "decisions.csv")
    assert (
        scores["top1"] > 0.9 and "Where it looked" in (here / "runs/mine/report.html").read_text()
    )
    assert [row["label"] for row in rows] == list("aaabbbccc")
    assert any(float(row["epistemic"]) > 0 for row in rows) and len(list(here.glob("maps/*"))) == 9
    assert len(read_rows(here / "to_label.csv")) == 5
    assert "2. tuned" in (here / "comparison.html").read_text()
    assert (here / "runs/simulate_my_net/simulation.png").exists()
    assert json.loads((here / "runs/table/metrics.json").read_text())["rmse"] < 7
    assert all(float(row["epistemic_std"]) > 0 for row in read_rows(here / "predicted.csv"))
    assert not list(here.glob("runs/**/*.py"))


def test_it_resumes_to_identical_weights(here, tmp_path, capsys):
    command = "train", "--config", "my_net.py", "--data", "photos", "--workdir", tmp_path
    stop_midway([start(*command, "--config.train.checkpoint_seconds=0")], tmp_path, signal.SIGTERM)
    assert babn(*command) == 0 and "Resuming from step" in capsys.readouterr().out
    np.testing.assert_equal(weights(tmp_path), weights(here / "runs/mine"))


def test_opening_the_run_without_it_says_to_pass_it_again(here, tmp_path, capsys):
    with pytest.raises(babn_jax.BabnError, match=r"'my_net'.* holds no code. Pass it again"):
        babn_jax.load("runs/mine")
    for command in (
        ["eval", "--workdir", "runs/mine"],
        ["train", "--start-from", "runs/mine", "--data", "photos", "--workdir", tmp_path],
    ):
        assert babn(*command) == 1 and "--backbone FILE" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("(3, 3)", "(5, 5)"), "has changed since"),
        (('"my_net"', '"other"'), "uses the backbone 'my_net', not 'other'"),
    ],
)
def test_another_backbone_is_refused(here, tmp_path, capsys, change, message):
    assert babn("eval", "--workdir", "runs/mine", "--backbone", edited(here, tmp_path, change)) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("Stage(branches, 1", "Stage(branches, 2"), "must keep the trunk's height and width"),
        (("self.dropout(nn.gelu(x), mode)", "x"), "applies no dropout"),
        (("nn.gelu(x)", "nn.gelu(y)"), "NameError: name 'y' is not defined (FILE, line 17)"),
        (('"my_net"', '"resnet"'), "is a built-in backbone"),
        (("widths=(16, 32)", "widths=()"), "refuses this config: ValueError: not enough values"),
        (("nn.gelu(x)", "x.rounded if mode.train else x"), "AttributeError"),
        (("widths=(16, 32)", "widths=(16, 32), depth=20"), "model.depth does not apply"),
    ],
)
def test_a_fault_in_it_is_named_before_training(here, tmp_path, capsys, change, message):
    file = edited(here, tmp_path, change)
    assert babn("train", "--config", file, "--data", "photos", "--workdir", tmp_path / "run") == 1
    assert message.replace("FILE", str(file)) in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_dropout_may_have_its_own_stream_but_no_place_in_a_frozen_trunk(here, tmp_path, capsys):
    stock = 'nn.Dropout(0.1, deterministic=not mode.train, rng_collection="drop_path")(x)'
    file = edited(here, tmp_path, ("self.dropout(nn.gelu(x), mode)", stock))
    command = "train", "--config", file, "--config.train.epochs=1", "--data", "photos"
    assert babn(*command, "--config.model.frozen_trunk=True", "--workdir", tmp_path) == 1
    assert "must not have any" in capsys.readouterr().err
    assert babn(*command, "--workdir", tmp_path) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [(("babn.Gaussians", ""), "must return babn.Gaussians"), (("train", "training"), "TypeError")],
)
def test_a_fault_in_a_network_for_tables_is_named(here, tmp_path, capsys, change, message):
    (tmp_path / "net.py").write_text((here / "my_table_net.py").read_text().replace(*change))
    flags = "--data", "measurements.csv", "--target", "strength", "--workdir", tmp_path / "run"
    assert babn("train", "--backbone", tmp_path / "net.py", *flags) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_its_weight_loader_and_its_roles_are_used(here, tmp_path):
    stored = {name.replace("/", "."): value for name, value in weights(here / "runs/mine").items()}
    save_file(stored, tmp_path / "start.safetensors")
    hooks = """load_weights=lambda stored, paths, model: {p: stored[p.replace("/", ".")] for p in paths},
    roles=lambda names: {name: babn.Role.FROZEN for name in names if name.startswith("attention/")},
    settings="""
    flags = ["--start-from", tmp_path / "start.safetensors", "--config.train.epochs=1"]
    file = edited(here, tmp_path, ("settings=", hooks))
    assert babn("train", "--config", file, *flags, "--data", "photos", "--workdir", tmp_path) == 0
    found = weights(tmp_path)
    unchanged = {
        stage: (
            found[f"params/{stage}/Conv_0/kernel"] == stored[f"params.{stage}.Conv_0.kernel"]
        ).all()
        for stage in ("attention", "perception")
    }
    assert unchanged == {"attention": True, "perception": False}
