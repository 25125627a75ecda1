import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from babn_jax.data.batches import Order


@given(st.integers(1, 30), st.integers(1, 40))
def test_every_epoch_holds_every_example_once(count, size):
    order = Order(count, seed=1)
    stream = np.concatenate([order.draw(step * size, size)[0] for step in range(count)])
    assert (np.sort(stream.reshape(size, count)) == np.arange(count)).all()


def test_balancing_evens_out_the_classes():
    labels = np.repeat([0, 1, 2], [280, 15, 5])
    assert np.bincount(labels[Order(300, 0, labels).draw(0, 300)[0]]).tolist() == [100, 100, 100]
