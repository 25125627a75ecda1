import os
import tempfile
from pathlib import Path

import hypothesis
import jax
import pytest
from helpers import TINY, babn, write_pictures, write_table

# One compilation cache serves the workers and the commands that they start.
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled")
)
os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(prefix="babn-tests-")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
os.environ["JAX_NUM_CPU_DEVICES"] = "1"
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_num_cpu_devices", 1)
jax.config.update("jax_numpy_rank_promotion", "raise")

hypothesis.settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Class folders a, b and c, under train and test."""
    root = tmp_path_factory.mktemp("pictures")
    write_pictures(root / "train", dict.fromkeys("abc", 100), seed=0)
    write_pictures(root / "test", dict.fromkeys("abc", 10), seed=1)
    return root


@pytest.fixture(scope="session")
def picture_run(pictures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("picture_run")
    assert babn("train", *TINY, "--data", pictures, "--workdir", folder, "--max-error", 0.1) == 0
    return folder


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table") / "mixes.csv", rows=600, seed=0)


@pytest.fixture(scope="session")
def table_run(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table_run")
    assert (
        babn(
            "train",
            "--data",
            table,
            "--target",
            "strength",
            "--workdir",
            folder,
            "--config.train.steps=600",
        )
        == 0
    )
    return folder
