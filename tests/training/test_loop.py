import errno
import json
import os
import signal

import numpy as np
import pytest
from helpers import (
    TINY,
    babn,
    snapshot,
    start,
    stop_midway,
    weights,
)
from safetensors.numpy import load_file
from tensorboardX.proto.event_pb2 import Event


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
    assert steps == sorted(set(steps))


def test_tensorboard_gets_the_losses_of_the_log(picture_run):
    (file,) = (picture_run / "events").iterdir()
    records, shown = file.read_bytes(), {}
    while records:  # each is a length, a checksum, an event and another checksum
        length = int.from_bytes(records[:8], "little")
        event, records = Event.FromString(records[12 : 12 + length]), records[16 + length :]
        shown.update((event.step, v.simple_value) for v in event.summary.value if v.tag == "loss")
    log = map(json.loads, (picture_run / "log.jsonl").read_text().splitlines())
    assert shown and shown == pytest.approx({line["step"]: line["loss"] for line in log})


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
