from helpers import (
    TINY,
    babn,
    snapshot,
)

from babn_jax.runs.folder import locked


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
