import jax
import numpy as np
import pytest

import babn_jax as babn
from babn_jax.training.augmentation import augmentation

KEY = jax.random.key(0)


def test_augmentation_gives_shifted_and_flipped_views():
    config = babn.Config().replace(
        {"train.shift": 1, "data.mean": (0, 0, 0), "data.std": (1 / 255,) * 3}
    )
    image = np.random.default_rng(0).integers(1, 256, (8, 8, 3), np.uint8)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)])
    views = {
        padded[i : i + 8, j : j + 8][:, ::flip].tobytes()
        for i in range(3)
        for j in range(3)
        for flip in (1, -1)
    }
    batch = jax.jit(augmentation(config, 8))(KEY, babn.Batch(np.tile(image, (300, 1, 1, 1)), None))
    assert {np.rint(view).astype(np.uint8).tobytes() for view in np.asarray(batch.inputs)} == views


def test_zoom_stays_inside_the_picture():
    config = babn.Config().replace({"train.shift": 0, "train.flip": "none", "train.zoom": 0.5})
    ramp = np.broadcast_to(np.arange(100, 228, 8, dtype=np.uint8)[:, None], (50, 16, 16, 3))
    whole, zoomed = (
        augmentation(c, 16)(KEY, babn.Batch(ramp, None)).inputs[..., 0]
        for c in (config.replace({"train.zoom": 0}), config)
    )
    spans = np.ptp(zoomed, axis=(1, 2)) / np.ptp(whole)
    assert 0.6 < spans.min() < 0.75 and spans.max() <= 1.001


def test_jitter_varies_saturation_contrast_and_brightness_within_its_limits():
    config = babn.Config().replace(
        {"train.shift": 0, "train.flip": "none", "train.jitter": 0.4}
        | {"data.mean": (0, 0, 0), "data.std": (1 / 255,) * 3}
    )
    image = np.full((8, 8, 3), 150, np.uint8)
    image[4:] = (30, 50, 70)
    batch = augmentation(config, 8)(KEY, babn.Batch(np.tile(image, (500, 1, 1, 1)), None))
    grey, blue = np.asarray(batch.inputs[:, 0, 0]), np.asarray(batch.inputs[:, 7, 0])
    assert np.ptp(grey, axis=1).max() < 1e-3
    contrast = (grey[:, 1] - blue[:, 1]) / 100
    saturation = (blue[:, 2] - blue[:, 0]) / 40 / contrast
    brightness = (grey[:, 1] + blue[:, 1]) / 2 - 100
    changes = np.array([contrast - 1, saturation - 1, brightness / (255 / 4)])
    assert changes.min(axis=1) == pytest.approx(-0.4, abs=0.01)
    assert changes.max(axis=1) == pytest.approx(0.4, abs=0.01)
    assert np.abs(np.corrcoef(changes) - np.eye(3)).max() < 0.15


def test_cutout_blanks_one_square():
    config = babn.Config().replace({"train.shift": 0, "train.cutout": 3})
    batch = augmentation(config, 8)(KEY, babn.Batch(np.zeros((20, 8, 8, 3), np.uint8), None))
    assert ((batch.inputs == 0).sum(axis=(1, 2, 3)) == 27).all()


@pytest.mark.parametrize("preset", ["pictures", "pictures_resnet", "finetune"])
def test_the_presets_for_folders_keep_a_mark_in_every_corner(preset):
    config = babn.load_config(preset).replace({"data.image_size": 64})
    images = np.zeros((200, 64, 64, 3), np.uint8)
    for mark, (row, column) in enumerate([(0, 0), (0, 62), (62, 0), (62, 62)]):
        images[mark::4, row : row + 2, column : column + 2] = 255
    views = np.asarray(augmentation(config, 64)(KEY, babn.Batch(images, None)).inputs)
    assert (views.max(axis=(1, 2, 3)) > 0.3).all()  # black is about -2, and the padding 0
    assert len({view.tobytes() for view in views}) == 200


def on_pixels(early=True, **train):
    plain = {"train.shift": 0, "train.flip": "none", "data.mean": (0, 0, 0)}
    changes = {f"train.{name}": value for name, value in train.items()}
    config = babn.Config().replace(plain | {"data.std": (1 / 255,) * 3} | changes)
    return jax.jit(lambda batch: augmentation(config, 16, jax.numpy.asarray(early))(KEY, batch))


def test_a_mixed_label_has_the_share_that_its_picture_has():
    labels = np.arange(2000) % 2
    images = np.broadcast_to(np.uint8(200 * labels)[:, None, None, None], (2000, 16, 16, 3))
    batch = on_pixels(mixup=0.2, cutmix=0.5)(babn.Batch(images, labels))
    own, other, share = map(np.asarray, batch.targets)
    assert own.tolist() == labels.tolist() and (other != own).all()
    assert np.mean(batch.inputs, axis=(1, 2, 3)) / 200 == pytest.approx(
        own + share * (other - own), abs=1e-4
    )
    is_flat = np.ptp(batch.inputs, axis=(1, 2, 3)) < 1
    assert np.mean(~is_flat) == pytest.approx(0.5, abs=0.03)
    assert np.mean(is_flat & (share > 0)) == pytest.approx(0.2, abs=0.03)


def test_noise_reaches_one_picture_in_five_up_to_its_level():
    images = np.full((1000, 16, 16, 3), 128, np.uint8)
    levels = np.std(on_pixels(noise=0.1)(babn.Batch(images, None)).inputs, axis=(1, 2, 3)) / 255
    assert np.mean(levels > 1e-5) == pytest.approx(0.2, abs=0.03)
    assert np.quantile(levels[levels > 1e-5], [0.5, 1]) == pytest.approx([0.05, 0.1], abs=0.01)


def test_a_warp_moves_pixels_by_up_to_its_share_and_blends_none():
    places = np.stack([*np.indices((16, 16)), np.zeros((16, 16))], -1).astype(np.uint8) * 10
    warped = on_pixels(warp=0.2)(babn.Batch(np.tile(places, (500, 1, 1, 1)), None)).inputs
    moves = np.abs(np.asarray(warped) - places) / 10
    assert moves == pytest.approx(np.rint(moves), abs=1e-3)
    assert round(moves.max()) == 3  # 0.2 of 7.5 pixels, along both axes
    assert np.mean(moves.max(axis=(1, 2, 3)) > 0.5) == pytest.approx(0.5, abs=0.06)


def test_the_last_steps_see_true_pictures():
    images = np.random.default_rng(0).integers(0, 256, (20, 16, 16, 3), np.uint8)
    late = on_pixels(False, jitter=0.4, warp=0.3, mixup=0.5, cutmix=0.5)
    batch = late(babn.Batch(images, np.arange(20)))
    assert np.asarray(batch.inputs) == pytest.approx(images, abs=1e-3)
    assert not batch.targets.other_share.any()
