"""The wiring for a transformer's patches, which can find evidence that fills only one of them.

The paper's head averages over the picture, so a small mark is lost among the rest. Here a class's
logit is the log-sum-exp of its evidence, and the perception branch reads the patches that the map
picks. With few examples, the evidence would settle on whatever tells the training pictures apart.
So it is weighted by each patch's novelty: its distance from the usual patches of the data set.
"""

import math
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from babn_jax.models.abn import ABN, Outputs, Variables
from babn_jax.models.initializers import torch_linear
from babn_jax.models.layers import Mode

_PRINCIPAL_SHARE = 4  # novelty treats one axis in this many by its own variance, and the rest alike
_NOVELTY_POWER = 4  # a patch's prior weight is its novelty to this power
_LEAST_NOVELTY = 0.01


class Tokens(NamedTuple):
    """What a transformer's trunk returns."""

    patches: jax.Array  # (N, h, w, C)
    summary: jax.Array  # (N, C), the class token


class Statistics(NamedTuple):
    """Of the training pictures' tokens."""

    mean: jax.Array  # (2, C), for the patches and for the summary
    scale: jax.Array  # (2, C)
    axes: jax.Array  # (C, R): what is explained along these does not count towards novelty
    usual: jax.Array  # (), the mean of what is left


class PatchABN(ABN):
    """An `ABN` whose trunk returns `Tokens`. Its two stages treat each patch by itself."""

    light_branches: ClassVar[bool] = True

    @nn.compact
    def branches(self, features: Tokens, mode: Mode) -> Outputs:  # type: ignore[override]
        statistics = Statistics(
            **self.variable("constants", "statistics", _unfitted, features).value
        )
        patches, summary = _standardised(features, statistics)
        self.record("trunk_mean", features.summary)
        self.record("last_features", features.summary)
        classifier = nn.Dense(
            self.num_classes, precision="highest", kernel_init=torch_linear, name="classifier"
        )
        if self.attention is None:
            everywhere = jnp.broadcast_to(summary[:, None, None], patches.shape)
            perceived = self.perception(jnp.concatenate([patches, everywhere], -1), mode)
            self.record("evidence", perceived)
            return Outputs(None, classifier(perceived.mean(axis=(1, 2))), None)

        novelty = jnp.maximum(_unexplained(patches, statistics) / statistics.usual, _LEAST_NOVELTY)
        self.record("novelty", novelty.max(axis=(1, 2)))
        prior = _NOVELTY_POWER * jnp.log(novelty)
        head = nn.Dense(
            self.num_classes, precision="highest", kernel_init=torch_linear, name="head"
        )
        evidence = head(self.attention(patches, mode)) * novelty[..., None] + prior[..., None]
        # A part is good for want of a defect, so no patch speaks for that class.
        is_defect = (np.arange(self.num_classes) != self.good)[None, None, None]
        salience = jax.nn.logsumexp(evidence, axis=-1, where=is_defect)
        evidence = jnp.where(is_defect, evidence, 0)
        self.record("evidence", evidence)
        logits = jax.nn.logsumexp(evidence, axis=(1, 2)) - math.log(salience[0].size)

        pooled = [
            _pool(patches, salience),
            _pool(patches, prior),
            summary,
            prior.max(axis=(1, 2))[:, None],
        ]
        perceived = self.perception(jnp.concatenate(pooled, -1)[:, None, None], mode)
        attention_map = jnp.exp(salience - salience.max(axis=(1, 2), keepdims=True))
        return Outputs(logits, classifier(perceived.mean(axis=(1, 2))), attention_map)

    @nn.nowrap
    def readout(self, variables: Variables) -> jax.Array | np.ndarray:
        if self.attention is None:
            return variables["params"]["classifier"]["kernel"]
        return np.eye(self.num_classes, dtype=np.float32)

    @nn.nowrap
    def fitted_constants(self, features: Tokens) -> Variables:
        """The collection "constants", from the trunk's output for some training pictures."""
        patches, summary = (
            np.asarray(part, np.float64).reshape(-1, part.shape[-1]) for part in features
        )
        mean = np.stack([part.mean(axis=0) for part in (patches, summary)])
        scale = np.stack(
            [part.std(axis=0) + 1e-3 * part.std() + 1e-12 for part in (patches, summary)]
        )
        standard = (patches - mean[0]) / scale[0]
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        count = len(variances) // _PRINCIPAL_SHARE
        # This gives the Mahalanobis distance of probabilistic PCA, at a quarter of the cost.
        floor = max(variances[:-count].mean(), 1e-3)
        axes = axes[:, -count:] * np.sqrt(1 - floor / variances[-count:].clip(floor))
        usual = max(np.mean(np.square(standard).sum(1) - np.square(standard @ axes).sum(1)), 1e-3)
        fitted = Statistics._make(
            np.asarray(part, np.float32) for part in (mean, scale, axes, usual)
        )
        return {"statistics": fitted._asdict()}


def _unfitted(features: Tokens) -> dict[str, jax.Array]:
    width = features.summary.shape[-1]
    axes = jnp.zeros((width, width // _PRINCIPAL_SHARE))
    return Statistics(
        jnp.zeros((2, width)), jnp.ones((2, width)), axes, jnp.float32(width)
    )._asdict()


def _standardised(features: Tokens, statistics: Statistics) -> Tokens:
    with jax.numpy_rank_promotion("allow"):
        parts = zip(features, statistics.mean, 1 / statistics.scale, strict=True)
        return Tokens(*((part - mean) * factor for part, mean, factor in parts))


def _unexplained(patches: jax.Array, statistics: Statistics) -> jax.Array:
    explained = jnp.dot(patches, statistics.axes, precision="highest")
    return jax.lax.stop_gradient(jnp.square(patches).sum(-1) - jnp.square(explained).sum(-1))


def _pool(patches: jax.Array, scores: jax.Array) -> jax.Array:
    weights = jax.nn.softmax(scores, axis=(1, 2))
    return jnp.einsum("nhw,nhwc->nc", weights, patches, precision="highest")
