import subprocess
import sys

import pytest
from helpers import (
    TINY,
    babn,
    start,
)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config.train.epoch=5"], "Did you mean 'train.epochs'"),
        (["--config.train.epochs=many"], "train.epochs = 'many'"),
        (
            [
                "--config.model.backbone=resnet",
                "--config.model.widths=()",
                "--config.model.depth=21",
            ],
            "6n+2",
        ),
        (["--config", "missing.py"], "no config file or preset"),
        (["--data", "nowhere"], "does not exist"),
        (["--max-error", "5"], "less than 1"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_no_run(tmp_path, capsys, flags, message):
    assert babn("train", *TINY, "--workdir", tmp_path / "run", *flags) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_missing_backend_fails(tmp_path):
    process = start("train", *TINY, "--backend", "tpu", "--workdir", tmp_path)
    assert "cannot use the backend 'tpu'" in process.communicate()[0] and process.returncode == 1


def test_help_imports_nothing_heavy():
    code = "import sys, babn_jax.cli.main; print(sorted({'jax', 'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
