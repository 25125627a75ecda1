"""Sharpening a convolutional network's evidence map with the gradient at its input.

Such a network's own evidence is as coarse as its branches, and each place in it sees most of the
picture. The gradient times the input says which of the pixels there carry the answer.
"""

import jax
import jax.numpy as jnp
import numpy as np

from babn_jax.config import Data
from babn_jax.models.abn import ABN, Variables
from babn_jax.models.inputs import normalise
from babn_jax.tasks.pictures.members import mean_outputs
from babn_jax.xla.switch import is_accelerator

_FADED = (
    0.4  # The gradient is taken at this contrast. At the full one, a sure answer has levelled off.
)
_VALUES_AT_ONCE, _ON_AN_ACCELERATOR = 2**15, 2**18


class Detail:
    """`detail(variables, pixels, labels, grid)` gives weights (N, *grid) for the coarse map."""

    def __init__(self, model: ABN, data: Data) -> None:
        self._model, self._data = model, data
        self._compiled = jax.jit(self.weights, static_argnames="grid")

    def __call__(
        self, variables: Variables, pixels: np.ndarray, labels: np.ndarray, grid: tuple[int, ...]
    ) -> np.ndarray:
        at_once = _ON_AN_ACCELERATOR if is_accelerator(jax.default_backend()) else _VALUES_AT_ONCE
        size = max(1, at_once // pixels[0].size)  # fixed, so that it compiles once
        padded = np.arange(len(pixels) + -len(pixels) % size).clip(max=len(pixels) - 1)
        variables = jax.device_put(variables)
        parts = [
            self._compiled(variables, pixels[rows], labels[rows], grid)
            for rows in padded.reshape(-1, size)
        ]
        return np.concatenate(parts)[: len(pixels)]

    def weights(
        self, variables: Variables, pixels: jax.Array, labels: jax.Array, grid: tuple[int, ...]
    ) -> jax.Array:
        def margin(inputs: jax.Array) -> jax.Array:
            outputs, good = mean_outputs(self._model, variables, inputs), self._model.good
            logits = outputs.perception_logits
            if outputs.attention_logits is not None:
                logits += outputs.attention_logits
            if good is not None:
                return jnp.sum(jax.nn.logsumexp(jnp.delete(logits, good, 1), 1) - logits[:, good])
            return jnp.sum(logits * (jax.nn.one_hot(labels, logits.shape[1]) - 1 / logits.shape[1]))

        inputs = normalise(pixels, self._data)
        shares = jnp.sum(jax.grad(margin)(_FADED * inputs) * inputs, axis=-1)
        shares = jax.image.resize(shares, (len(shares), *grid), "linear")
        return jax.nn.softplus(1 + 2 * jax.nn.standardize(shares, axis=(1, 2), epsilon=1e-20))
