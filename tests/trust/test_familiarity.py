from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cosine

from babn_jax.trust.familiarity import fit_familiarity, nearest_distance
from babn_jax.trust.gates import Gates


def test_the_distance_flags_a_broken_correlation():
    along = np.random.default_rng(0).normal(size=(500, 2)) @ [[1, 1], [0.05, -0.05]]
    familiar, strange = fit_familiarity(along).distance(np.array([[1.0, 1.0], [1.0, -1.0]]))
    assert familiar < 1 and strange > 5


def test_the_nearest_distance_is_that_of_a_plain_loop():
    random = np.random.default_rng(0)
    known, features = random.normal(size=(30, 5)), random.normal(size=(1100, 5))
    wanted = [min(cosine(row, each) for each in known) for row in features]
    assert nearest_distance(known, features) == pytest.approx(wanted)
    assert np.asarray(jax.jit(lambda x: nearest_distance(known, x))(features)) == pytest.approx(
        wanted, abs=1e-5
    )


def test_either_a_new_class_or_another_camera_shuts_the_gate():
    stored = {
        "feature_mean": np.zeros(1),
        "feature_whitening": np.eye(1),
        "max_distance": np.asarray(2.0),
        "known_features": np.array([[1.0, 0]]),
        "new_class_weights": np.array([2.0, 0.5]),
    }
    answers = SimpleNamespace(
        label=np.zeros(5),
        features=np.array([[1.9], [0], [0], [3], [np.nan]]),
        last_features=np.array([[1.0, 0], [0, 1], [3, 4], [1, 0], [1, 0]]),
        entropy=np.array([0.2, 0, 1, 0, 0]),
    )
    assert Gates(stored).strangeness(answers)[:4] == pytest.approx([0.1, 2, 1.3, 1.5])
    assert Gates(stored).unfamiliar(answers).tolist() == [False, True, True, True, True]
    by_class = {"class_means": np.array([[0.0, 1]]), "max_class_distance": np.asarray(0.8)}
    assert Gates(stored | by_class).strangeness(answers)[:4] == pytest.approx([1.25, 2, 1.3, 1.5])
    del stored["new_class_weights"]  # as an earlier release stored it
    assert Gates(stored).unfamiliar(answers).tolist() == [False, False, False, True, True]
