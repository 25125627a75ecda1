"""The two data sets that need no download."""

import numpy as np
from PIL import Image

from babn_jax.data.examples import Dataset, Examples, join_parts

DIGIT_SIDE = 16


def digits() -> Dataset:
    """scikit-learn's 1,797 handwritten digits, enlarged and placed at random on a 32x32 canvas."""
    from sklearn.datasets import load_digits

    source = load_digits()
    random = np.random.RandomState(0)  # this generator's stream never changes
    images = np.zeros((len(source.images), 32, 32, 3), np.uint8)
    for canvas, small in zip(images, source.images, strict=True):
        digit = Image.fromarray((small * 255 / 16).astype(np.uint8))
        digit = digit.resize((DIGIT_SIDE, DIGIT_SIDE), Image.Resampling.BILINEAR)
        top, left = random.randint(0, 32 - DIGIT_SIDE + 1, 2)
        canvas[top : top + DIGIT_SIDE, left : left + DIGIT_SIDE] = np.asarray(digit)[..., None]
    test, train = np.split(random.permutation(len(images)), [360])
    examples = Examples(images, source.target.astype(np.int32))
    return join_parts(examples.take(train), examples.take(test), list("0123456789"))


def gap_noise(x: np.ndarray) -> np.ndarray:
    """The true deviation of the gap example's noise."""
    return 0.2 * (1 + 0.2 * np.abs(x))


def gap(points: int, seed: int) -> Dataset:
    """A noisy sine with no data between -1 and 1, and 1,000 more such points for testing."""
    random = np.random.RandomState(seed)

    def draw(count: int) -> Examples:
        x = random.uniform(1, 4, count) * np.resize([-1, 1], count)
        return Examples(x[:, None], np.sin(x) + random.normal(0, gap_noise(x)))

    return join_parts(draw(points), draw(1000))
