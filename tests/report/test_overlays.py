import numpy as np
import pytest
from PIL import Image

from babn_jax.config import Data
from babn_jax.data.pictures import reading as pictures
from babn_jax.report.overlays import overlay

GRADIENT = np.tile(np.linspace(0, 1, 16), (16, 1))


@pytest.mark.parametrize("crop", [None, 0.875])
def test_the_overlay_lies_on_its_object(crop):
    scene = np.zeros((100, 300, 3), np.uint8)
    scene[20:40, 160:180] = 255
    picture, box = Image.fromarray(scene), pictures.seen_box((300, 100), crop)
    seen = pictures.fit(picture, Data(image_size=32, crop=crop))[..., 0] / 255
    red = np.asarray(overlay(Image.new("RGB", picture.size), seen, box))[..., 0]
    rows, columns = np.nonzero(red > 140)
    assert (rows.mean(), columns.mean()) == pytest.approx((29.5, 169.5), abs=2)
    assert (red[:, :100].std() > 20) == (crop is not None)  # hatched where it was cropped off


def test_a_flat_map_looks_flat():
    drawn = np.asarray(overlay(Image.new("RGB", (16, 16)), 0.5 + 0.01 * GRADIENT), float)
    assert np.ptp(drawn, axis=(0, 1)).max() <= 4
