"""Running a frozen trunk once for each view of a picture, and keeping what it gives."""

import dataclasses
import hashlib
import math
import zlib
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from babn_jax.config import Config
from babn_jax.console import progress, say
from babn_jax.data.examples import Examples
from babn_jax.data.pictures.reading import fit_all
from babn_jax.models.abn import ABN, Variables
from babn_jax.models.inputs import normalise
from babn_jax.runs.arrays import flatten
from babn_jax.runs.feature_cache import FeatureCache, StoredFeatures
from babn_jax.tasks.pictures.forward import STORED, feature_shape
from babn_jax.tasks.pictures.parts import split_fixed
from babn_jax.training.augmentation import augmentation
from babn_jax.training.steps import Batch
from babn_jax.uncertainty.sampler import Sampler
from babn_jax.xla.precision import choose_arithmetic

_BATCH_VALUES = 2**22


class Extractor:
    """A view is named by its pixels, the trunk's weights and the trunk's compiled program.

    So another run reuses it, whatever the file's name, its label or the split, and never wrongly.
    """

    def __init__(self, model: ABN, variables: Variables, config: Config) -> None:
        self._config, arithmetic = config, choose_arithmetic(config.predict.precision)
        fixed = split_fixed(model, variables).fixed

        def forward(variables: Variables, inputs: jax.Array) -> jax.Array:
            features = model.apply(variables, inputs, arithmetic, method="fixed_features")
            limit = np.finfo(STORED).max
            return jnp.clip(cast(jax.Array, features), -limit, limit).astype(STORED)

        example = np.zeros(config.data.input_shape, np.float32)
        self._trunk = Sampler(forward, fixed, example, None, heavy_trunk=True)
        self._cache = FeatureCache(feature_shape(model, fixed, config), STORED)
        self._identity = hashlib.sha256(self._trunk.lower().as_text().encode())
        for array in flatten(fixed).values():
            self._identity.update(np.ascontiguousarray(array).data)
        self._view = jax.jit(self._make_view, static_argnames="is_varied")

    def __call__(self, examples: Examples, views: int = 1) -> Examples:
        """Return the examples with their stored features in place of their pictures."""
        data, workers, computed = self._config.data, self._trunk.workers * self._trunk.tile, 0
        size = workers * max(1, _BATCH_VALUES // (workers * views * math.prod(data.input_shape)))
        names = np.empty((len(examples), views), "S40")
        with progress("Running the trunk", len(examples)) as show:
            for start in range(0, len(examples), size):
                pictures = fit_all(examples.inputs[start : start + size], data).pixels
                inputs = [
                    self._input(picture, view) for picture in pictures for view in range(views)
                ]
                found = [self._name(each) for each in inputs]
                names[start : start + size] = np.reshape(found, (-1, views))
                computed += self._store(dict(zip(found, inputs, strict=True)))
                show(start + len(pictures))
        if computed < names.size:
            say(f"Reused the trunk's features of {names.size - computed} of {names.size} views.")
        self._cache.trim()
        return dataclasses.replace(examples, inputs=StoredFeatures(self._cache, names))

    def _store(self, inputs: dict[str, np.ndarray]) -> int:
        missing = [name for name in inputs if not self._cache.holds(name)]
        if missing:
            (features,) = self._trunk.samples(np.stack([inputs[name] for name in missing]), seed=0)
            for name, array in zip(missing, features, strict=True):
                self._cache.write(name, array)
        return len(missing)

    def _input(self, picture: np.ndarray, view: int) -> np.ndarray:
        """A view is drawn from the picture's own pixels, so that every run draws the same one."""
        seed = np.uint32(zlib.crc32(np.ascontiguousarray(picture).data, view))
        return np.asarray(self._view(picture, seed, view, is_varied=view > 0))

    def _make_view(
        self, picture: jax.Array, seed: jax.Array, view: int, is_varied: bool
    ) -> jax.Array:
        if not is_varied:
            return normalise(picture[None], self._config.data)[0]
        augment = augmentation(self._config, self._config.data.image_size)
        batch = Batch(picture[None], None, indices=jnp.zeros(1, int), epoch=jnp.full(1, view))
        return augment(jax.random.key(seed), batch).inputs[0]

    def _name(self, inputs: np.ndarray) -> str:
        digest = self._identity.copy()
        digest.update(np.ascontiguousarray(inputs).data)
        return digest.hexdigest()[:40]
