import numpy as np

from babn_jax.trust.familiarity import fit_familiarity


def test_the_distance_flags_a_broken_correlation():
    along = np.random.default_rng(0).normal(size=(500, 2)) @ [[1, 1], [0.05, -0.05]]
    familiar, strange = fit_familiarity(along).distance(np.array([[1.0, 1.0], [1.0, -1.0]]))
    assert familiar < 1 and strange > 5
