import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from flax.traverse_util import unflatten_dict
from helpers import (
    TINY,
    babn,
    reference_case,
    snapshot,
    start,
    stop_midway,
    weights,
    write_pictures,
)
from safetensors.numpy import load_file, save_file

import babn_jax
from babn_jax.models.rescaling import to_common_scale
from babn_jax.runs.arrays import flatten
from babn_jax.runs.folder import locked, read_seen
from babn_jax.tasks.classification import job as jobs
from babn_jax.tasks.classification.import_torch import import_state_dict


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_identical_weights(picture_run, pictures, tmp_path, capsys, how):
    command = [
        "train",
        *TINY,
        "--data",
        pictures,
        "--workdir",
        tmp_path,
        "--config.train.checkpoint_seconds=0",
    ]
    said = stop_midway([start(*command)], tmp_path, how)
    assert "Traceback" not in said and ("same command resumes" in said) == (how == signal.SIGINT)
    good = (tmp_path / "checkpoint.safetensors").read_bytes()
    for damaged in (good[:-9], good[:-1] + bytes([good[-1] ^ 1])):
        (tmp_path / "checkpoint.safetensors").write_bytes(damaged)
        assert babn(*command) == 1 and "is damaged" in capsys.readouterr().err
    (tmp_path / "checkpoint.safetensors").write_bytes(good)
    assert babn(*command) == 0 and "Resuming from step " in capsys.readouterr().out
    np.testing.assert_equal(weights(tmp_path), weights(picture_run))
    steps = [json.loads(line)["step"] for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert steps == sorted(set(steps)) and list((tmp_path / "events").iterdir())


def test_streaming_from_disk_trains_the_same_weights(picture_run, pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_RESIDENT_PICTURE_BYTES", 0)
    assert babn("train", *TINY, "--data", pictures, "--workdir", tmp_path) == 0
    np.testing.assert_equal(weights(tmp_path), weights(picture_run))


def test_another_config_or_process_is_refused_and_changes_nothing(picture_run, pictures, capsys):
    command, before = (
        ["train", *TINY, "--data", pictures, "--workdir", picture_run],
        snapshot(picture_run),
    )
    assert babn(*command, "--config.seed=1") == 1 and "seed was 0, now 1" in capsys.readouterr().err
    assert babn("train", *TINY, "--data", pictures / "test", "--workdir", picture_run) == 1
    assert "different data" in capsys.readouterr().err
    with locked(picture_run):
        assert babn(*command) == 1 and "Another process" in capsys.readouterr().err
    assert snapshot(picture_run) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config.train.epoch=5"], "Did you mean 'train.epochs'"),
        (["--config.train.epochs=many"], "train.epochs = 'many'"),
        (["--config.model.backbone=resnet", "--config.model.depth=21"], "6n+2"),
        (["--config", "missing.py"], "no config file or preset"),
        (["--data", "nowhere"], "does not exist"),
        (["--max-error", "5"], "less than 1"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_no_run(tmp_path, capsys, flags, message):
    assert babn("train", *TINY, "--workdir", tmp_path / "run", *flags) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_divergence_and_a_full_disk_keep_the_last_good_checkpoint(
    table, tmp_path, capsys, monkeypatch
):
    command = ["train", "--data", table, "--target", "strength", "--workdir", tmp_path]
    command += [
        "--config.train.steps=200",
        "--config.train.checkpoint_seconds=0",
        "--config.train.schedule=milestones",
    ]
    command += ["--config.train.milestones=0.5", "--config.train.milestone_factor=1e30"]
    assert babn(*command) == 1 and "diverged" in capsys.readouterr().err
    assert load_file(tmp_path / "checkpoint.safetensors")["step"] == 100
    before = snapshot(tmp_path)

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert babn(*command) == 1 and "No space left" in capsys.readouterr().err
    assert snapshot(tmp_path) == before


def test_a_missing_backend_fails(tmp_path):
    process = start("train", *TINY, "--backend", "tpu", "--workdir", tmp_path)
    assert "cannot use the backend 'tpu'" in process.communicate()[0] and process.returncode == 1


def test_help_imports_nothing_heavy():
    code = "import sys, babn_jax.cli.main; print(sorted({'jax', 'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_later_format_is_refused(picture_run, tmp_path):
    folder = shutil.copytree(picture_run, tmp_path / "run")
    (folder / "settings.json").write_text('{"format_version": 2}')
    with pytest.raises(babn_jax.BabnError, match="newer babn-jax"):
        babn_jax.load(folder)


def test_fine_tuning_keeps_the_trunk_and_holds_out_nothing_that_the_parent_saw(
    picture_run, pictures, tmp_path
):
    more = write_pictures(tmp_path / "more", {"a": 20, "d": 20}, seed=3)
    flags = [
        "--config.train.epochs=1",
        "--config.model.frozen_trunk=True",
        "--config.predict.samples=10",
        "--config.seed=1",
    ]
    assert (
        babn(
            "train",
            "--start-from",
            picture_run,
            "--data",
            pictures,
            more,
            *flags,
            "--workdir",
            tmp_path / "run",
        )
        == 0
    )
    parent, child = weights(picture_run), weights(tmp_path / "run")
    assert all((child[name] == parent[name]).all() for name in parent if "/trunk/" in name)
    assert child["params/classifier/bias"].shape == (4,)
    assert not read_seen(tmp_path / "run", "certification") & read_seen(picture_run, "train")
    assert read_seen(tmp_path / "run", "calibration", "certification") > read_seen(
        picture_run, "certification"
    )


def test_pretrained_weights_start_both_last_stages_at_one_scale(tmp_path):
    from babn_jax.tasks.classification.initial_weights import initial_variables

    state = reference_case("imagenet_resnet18")[0]
    plain = {name: value for name, value in state.items() if "att" not in name}
    save_file(plain, tmp_path / "resnet.safetensors")
    config = babn_jax.load_config("pictures").replace(
        {"model.start_from": str(tmp_path / "resnet.safetensors")}
    )
    model = babn_jax.build_classifier(config.model, 2)
    variables = initial_variables(config, model, None, ("a", "b"))
    for stage in ("attention", "perception"):
        np.testing.assert_array_equal(
            variables["params"][stage]["blocks_1"]["conv2"]["kernel"],
            8 * state["layer4.1.conv2.weight"].transpose(2, 3, 1, 0),  # from filters of length 1
        )


def test_a_common_scale_changes_no_output(tmp_path):
    state, images, expected = reference_case("imagenet_resnet18")
    import_state_dict(state, tmp_path)
    run = babn_jax.load(tmp_path)
    run.variables = unflatten_dict(to_common_scale(flatten(run.variables)), sep="/")
    for found, wanted in zip(run.forward(images), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_only_the_command_itself_restarts_for_huge_pages(tmp_path):
    program = (
        "import os; from babn_jax.xla.memory import restart_with_huge_pages;"
        "restart_with_huge_pages(); print(os.environ.get('GLIBC_TUNABLES'))"
    )

    def tunables(name, **chosen):
        (tmp_path / name).write_text(program)
        others = {key: value for key, value in os.environ.items() if key != "GLIBC_TUNABLES"}
        command = [sys.executable, tmp_path / name]
        return subprocess.check_output(command, env=others | chosen, text=True).strip()

    assert tunables("babn") == ("glibc.malloc.hugetlb=1" if sys.platform == "linux" else "None")
    assert tunables("babn", GLIBC_TUNABLES="") == "" and tunables("mine.py") == "None"
