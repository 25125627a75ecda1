from helpers import TINY, babn, compilations

from babn_jax.tasks.pictures.job import Trainer
from babn_jax.training.augmentation import is_early


def test_a_simulation_resumes_and_a_growing_set_compiles_nothing_new(pictures, tmp_path):
    command = [
        "simulate",
        *TINY,
        "--config.train.steps=10",
        "--data",
        pictures,
        "--workdir",
        tmp_path,
        "--start",
        6,
        "--count",
        4,
    ]

    def compiled_by(*flags):
        with compilations() as seen:
            assert babn(*command, *flags) == 0
        return len(seen)

    short = compiled_by("--rounds", 1, "--seeds", 1, "--workdir", tmp_path / "short")
    assert 0 < compiled_by("--rounds", 3, "--seeds", 2) <= short
    results = (tmp_path / "simulation.json").read_text()
    compiled_by("--rounds", 2, "--seeds", 1, "--workdir", tmp_path / "resumed")
    compiled_by("--rounds", 3, "--seeds", 2, "--workdir", tmp_path / "resumed")
    assert (tmp_path / "resumed" / "simulation.json").read_text() == results
    assert babn(*command, "--count", 5) == 1
    assert babn(*command, "--config.train.member=1", "--workdir", tmp_path / "other") == 1


def test_each_simulated_round_ends_without_jitter(pictures, tmp_path, monkeypatch):
    seen = []

    def recording_step(trainer, resolution):
        def step(state, batch, key):
            seen.append(bool(is_early(state.step, trainer._length.steps)))
            return state._replace(step=state.step + 1), {"loss": 0}

        return step

    monkeypatch.setattr(Trainer, "_compile", recording_step)
    flags = ["--config.train.steps=20", "--config.train.jitter=0.5", "--strategies", "margin"]
    flags += ["--start", 6, "--count", 4, "--rounds", 1, "--seeds", 1]
    assert babn("simulate", *TINY, *flags, "--data", pictures, "--workdir", tmp_path) == 0
    assert seen == ([True] * 17 + [False] * 3) * 4
