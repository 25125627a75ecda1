"""What the networks for pictures take."""

import jax
import jax.numpy as jnp
import numpy as np

from babn_jax.config import Data


def normalise(images: jax.Array | np.ndarray, data: Data) -> jax.Array:
    """Turn uint8 NHWC images into the model's input."""
    mean, std = (255 * jnp.array(values).reshape(1, 1, 1, 3) for values in (data.mean, data.std))
    return (jnp.asarray(images, jnp.float32) - mean) / std


def one_picture(data: Data) -> jax.ShapeDtypeStruct:
    """The shape and type of a batch of one normalised picture."""
    return jax.ShapeDtypeStruct((1, *data.input_shape), np.float32)
