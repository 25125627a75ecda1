import pytest
from helpers import babn
from transformers_helpers import write_dinov2, write_parts


@pytest.fixture(scope="session")
def small_flags(tmp_path_factory):
    weights = write_dinov2(tmp_path_factory.mktemp("dinov2"))
    return [
        "--start-from",
        weights,
        "--config.data.image_size=64",
        "--config.train.steps=300",
        "--config.predict.samples=10",
    ]


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    return write_parts(
        tmp_path_factory.mktemp("parts"), {"good": 80, "red": 40, "blue": 40}, seed=0
    )


@pytest.fixture(scope="session")
def parts_run(small_flags, parts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts_run")
    assert (
        babn(
            "train",
            *small_flags,
            "--data",
            parts,
            "--good",
            "Good",
            "--max-error",
            0.2,
            "--workdir",
            folder,
        )
        == 0
    )
    return folder
