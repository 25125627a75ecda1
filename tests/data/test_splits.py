import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from babn_jax.config import Data
from babn_jax.data.examples import Dataset, Examples, Use
from babn_jax.data.splits import split

USES = st.sampled_from([Use.TRAIN] * 6 + [Use.VALIDATION, Use.TEST, Use.TRAIN_ONLY])


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 25), USES), min_size=1, max_size=80))
def test_no_group_spans_two_parts_and_added_labels_are_never_held_out(rows):
    labels, groups, uses = np.array(rows).T
    examples = Examples(np.arange(len(rows)), labels, groups=groups)
    parts = split(
        Dataset(examples, uses, tuple("abc")), Data(calibration=0.2, certification=0.3), seed=0
    )
    assert sum(len(set(part.groups)) for part in parts) == len(
        {group for part in parts for group in part.groups}
    )
    assert set(uses[parts.train.inputs]) <= {Use.TRAIN, Use.TRAIN_ONLY}
    assert set(uses[parts.calibration.inputs]) | set(uses[parts.certification.inputs]) <= {
        Use.TRAIN,
        Use.VALIDATION,
    }
    assert parts.test.inputs.tolist() == np.flatnonzero(uses == Use.TEST).tolist()


def test_each_class_is_held_out_in_its_share():
    labels = np.repeat([0, 1], [900, 100])
    dataset = Dataset(Examples(labels, labels), np.full(1000, Use.TRAIN), ("a", "b"))
    parts = split(dataset, Data(calibration=0.1, certification=0.2), seed=0)
    np.testing.assert_allclose(
        [np.bincount(part.targets) for part in parts[:3]], [[630, 70], [90, 10], [180, 20]], atol=1
    )
