"""Varying training pictures inside the compiled step."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from babn_jax.config import Config
from babn_jax.models.inputs import normalise
from babn_jax.training.mixing import mix
from babn_jax.training.steps import Batch

_EARLY_SHARE = 0.85
_NOISY_SHARE, _WARPED_SHARE = 0.2, 0.5  # of the pictures


def is_early(step: jax.Array | int, total_steps: int) -> jax.Array | bool:
    """The last steps have no jitter, warp or mixing, so that the weights and batch norm end on true pictures."""
    return step < math.ceil(_EARLY_SHARE * total_steps)


def augmentation(
    config: Config, resolution: int, early: jax.Array | bool = True
) -> Callable[[jax.Array, Batch], Batch]:
    """Vary uint8 images as the config asks, normalise them, and resize each tile to `resolution`.

    `early` may change from step to step in one program.
    """
    train, shift = config.train, config.train.shift

    def augment(key: jax.Array, batch: Batch) -> Batch:
        shift_key, flip_key = jax.random.split(key)
        count, *shape = batch.inputs.shape
        border = [(0, 0), (shift, shift), (shift, shift), (0, 0)]
        corners = jax.random.randint(shift_key, (count, 2), 0, 2 * shift + 1)
        images = jax.vmap(lambda image, at: jax.lax.dynamic_slice(image, (*at, 0), shape))(
            jnp.pad(batch.inputs, border, train.padding), corners
        )
        if train.flip != "none":
            if train.flip == "random":
                flipped = jax.random.bernoulli(flip_key, shape=(count,))
            else:  # any two successive epochs then show both views of every image
                flipped = (batch.indices + batch.epoch) % 2 == 1
            images = jnp.where(flipped[:, None, None, None], images[:, :, ::-1], images)
        if train.warp:
            images = _warp(jax.random.fold_in(flip_key, 5), images, early * train.warp)
        if train.jitter:
            images = _jitter(jax.random.fold_in(flip_key, 3), images, early * train.jitter)
        if (train.mixup or train.cutmix) and batch.targets is not None:  # a stored view has none
            shares = early * train.mixup, early * train.cutmix
            images, targets = mix(jax.random.fold_in(flip_key, 6), images, batch.targets, *shares)
            batch = batch._replace(targets=targets)
        if train.noise:
            images = _add_noise(jax.random.fold_in(flip_key, 7), images, train.noise)
        inputs = normalise(images, config.data)
        if train.zoom:
            inputs = _zoom(jax.random.fold_in(flip_key, 2), inputs, train.zoom)
        if train.shrink:
            inputs = _shrink(jax.random.fold_in(flip_key, 4), inputs, train.shrink)
        if train.cutout:
            inputs = _cut_out(jax.random.fold_in(flip_key, 1), inputs, train.cutout)
        across, down = config.data.tiles
        resized = jax.image.resize(
            inputs, (count, down * resolution, across * resolution, 3), "linear"
        )
        return batch._replace(inputs=resized)

    return augment


def _jitter(key: jax.Array, images: jax.Array, most: jax.Array | float) -> jax.Array:
    changes = jax.random.uniform(key, (3, len(images), 1, 1, 1), minval=-most, maxval=most)
    saturation, contrast, brightness = changes
    images = images.astype(jnp.float32)
    images += saturation * (images - images.mean(axis=3, keepdims=True))
    images += contrast * (images - images.mean(axis=(1, 2, 3), keepdims=True))
    return images + brightness * 255 / 4


def _warp(key: jax.Array, images: jax.Array, most: jax.Array | float) -> jax.Array:
    """Each pixel is copied from the nearest one. Blending would blur, which a whitening stem notices."""
    count, *size, _ = images.shape
    choice, *changes = jax.random.uniform(key, (5, count, 1, 1))
    a, b, c, d = ((2 * change - 1) * most * (choice < _WARPED_SHARE) for change in changes)
    y, x = (np.indices(size)[axis][None] - (size[axis] - 1) / 2 for axis in (0, 1))
    rows, columns = (
        jnp.rint(place + (side - 1) / 2).astype(int).clip(0, side - 1)
        for place, side in zip((y + a * y + b * x, x + c * y + d * x), size, strict=True)
    )
    return jax.vmap(lambda image, *at: image[at])(images, rows, columns)


def _add_noise(key: jax.Array, images: jax.Array, most: float) -> jax.Array:
    level_key, noise_key = jax.random.split(key)
    choice, level = jax.random.uniform(level_key, (2, len(images), 1, 1, 1))
    noisy = images + 255 * most * level * jax.random.normal(noise_key, images.shape)
    return jnp.where(choice < _NOISY_SHARE, noisy.clip(0, 255), images)


def _zoom(key: jax.Array, images: jax.Array, most: float) -> jax.Array:
    growth, place = jax.random.uniform(key, (2, len(images), 2))
    return jax.vmap(_rescale)(images, most * growth, place)


def _shrink(key: jax.Array, images: jax.Array, most: float) -> jax.Array:
    """Both axes shrink alike. What is uncovered is 0, the colour that pictures are padded with."""
    loss, *place = jax.random.uniform(key, (3, len(images)))
    return jax.vmap(_rescale)(images, -most * jnp.stack([loss, loss], 1), jnp.stack(place, 1))


def _rescale(image: jax.Array, growth: jax.Array, place: jax.Array) -> jax.Array:
    offset = -place * growth * jnp.array(image.shape[:2])
    return jax.image.scale_and_translate(image, image.shape, (0, 1), 1 + growth, offset, "linear")


def _cut_out(key: jax.Array, images: jax.Array, side: int) -> jax.Array:
    count, height, width, _ = images.shape
    room = jnp.array([height, width]).reshape(2, 1, 1) - side + 1
    offsets = jnp.arange(max(height, width))[None, None] - jax.random.randint(
        key, (2, count, 1), 0, room
    )
    rows, columns = (offsets >= 0) & (offsets < side)
    return jnp.where((rows[:, :height, None] & columns[:, None, :width])[..., None], 0, images)
