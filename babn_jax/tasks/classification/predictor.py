"""From images to answers: sampling, the split of the uncertainty, and the choice of branch."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from babn_jax.config import Config
from babn_jax.models.abn import ABN, Outputs
from babn_jax.training.augmentation import normalise
from babn_jax.uncertainty.branches import PERCEPTION, RULES, pick
from babn_jax.uncertainty.decomposition import Uncertainty, entropy, split_entropy
from babn_jax.uncertainty.sampler import Moments, Sampler, summarise_block
from babn_jax.xla.arithmetic import Arithmetic, choose_arithmetic

UNCALIBRATED = np.ones(2, np.float32)
"""Temperatures come as a pair: the attention branch's, then the perception branch's."""


class Prediction(NamedTuple):
    """Answers for N images. Entropies are in nats, and belong to the branch or the mean that answered.

    For a plain backbone the three attention fields are None.
    """

    probs: np.ndarray  # (N, K)
    label: np.ndarray
    branch: np.ndarray  # 0 attention, 1 perception, 2 their mean
    entropy: np.ndarray
    aleatoric: np.ndarray
    epistemic: np.ndarray
    attention_map: Any  # (N, h, w), the mean over the samples
    attention_std: Any  # (N, h, w), the deviation over the samples
    attention_probs: Any  # (N, K)
    perception_probs: np.ndarray  # (N, K)
    features: np.ndarray  # (N, D), the spatial mean of the trunk's output

    @property
    def confidence(self) -> np.ndarray:
        return self.probs.max(axis=-1)

    @property
    def branches_disagree(self) -> np.ndarray:
        other = self.perception_probs if self.attention_probs is None else self.attention_probs
        return other.argmax(axis=-1) != self.perception_probs.argmax(axis=-1)

    @property
    def uncertainty(self) -> Uncertainty:
        parts: tuple[Any, ...] = self.probs, self.entropy, self.aleatoric, self.epistemic
        return Uncertainty(*parts)


def image_forward(model: ABN, config: Config, arithmetic: Arithmetic) -> Any:
    """Return `forward(variables, uint8 images) -> (outputs, features)`."""

    def forward(variables: Any, images: jax.Array) -> tuple[Outputs, jax.Array]:
        inputs = normalise(images, config.data)
        outputs, seen = model.apply(
            variables, inputs, arithmetic=arithmetic, mutable="intermediates"
        )
        return outputs, seen["intermediates"]["trunk_mean"][0]  # type: ignore[return-value]

    return _on_both_views(forward) if config.predict.mirror else forward


def _on_both_views(forward: Any) -> Any:
    """Average over an image and its mirror image. In one batch, they meet the same masks."""

    def averaged(variables: Any, images: jax.Array) -> tuple[Outputs, jax.Array]:
        count = len(images)
        outputs, features = forward(variables, jnp.concatenate([images, images[:, :, ::-1]]))
        if (maps := outputs.attention_map) is not None:
            outputs = outputs._replace(attention_map=maps.at[count:].set(maps[count:, :, ::-1]))
        return jax.tree.map(lambda x: (x[:count] + x[count:]) / 2, (outputs, features))

    return averaged


class Predictor:
    """Classifies uint8 images of the model's own size. It compiles once, whatever their number."""

    def __init__(self, model: ABN, variables: Any, config: Config, num_samples: int) -> None:
        forward = image_forward(model, config, choose_arithmetic(config.predict.precision))
        example = np.zeros((config.data.image_size, config.data.image_size, 3), np.uint8)
        self.sampler = Sampler(forward, variables, example, num_samples, config.predict.masks)
        self._finish = _finisher(config.predict.rule)

    def __call__(
        self, images: np.ndarray, seed: int, temperatures: list[np.ndarray]
    ) -> list[Prediction]:
        """Sample once, and return the answers at each pair of temperatures."""
        return self.sampler.summarise(images, seed, Partial(_measure, temperatures), self._finish)

    def from_samples(self, sampled: tuple[Outputs, Any], temperatures: np.ndarray) -> Prediction:
        """Answer from what `sampler.samples` returned."""
        return jax.device_get(
            summarise_block(sampled, Partial(_measure, [temperatures]), self._finish)
        )[0]


def _measure(temperatures: list[jax.Array], sampled: tuple[Outputs, jax.Array]) -> Any:
    outputs, features = sampled

    def branch(logits: jax.Array | None, temperature: jax.Array) -> Any:
        if logits is None:
            return None
        probs = jax.nn.softmax(logits / temperature)
        return probs, entropy(probs)

    branches = [(branch(outputs[0], pair[0]), branch(outputs[1], pair[1])) for pair in temperatures]
    return branches, outputs.attention_map, features


@functools.cache
def _finisher(rule: str) -> Partial:
    def finish(moments: Moments) -> list[Prediction]:
        all_branches, attention_map, features = moments.mean
        attention_std = jax.tree.map(jnp.sqrt, moments.variance[1])

        def answer(attention: Any, perception: Any) -> Prediction:
            if attention is None:
                (probs, mean_entropy), branch = perception, jnp.full(len(features), PERCEPTION)
            else:
                probs, branch = RULES[rule](attention[0], perception[0])
                mean_entropy = pick(branch, attention[1], perception[1])
            _, *entropies = split_entropy(probs, mean_entropy)
            fields = [
                probs,
                probs.argmax(axis=-1),
                branch,
                *entropies,
                attention_map,
                attention_std,
            ]
            return Prediction._make([*fields, attention and attention[0], perception[0], features])

        return [answer(*branches) for branches in all_branches]

    return Partial(finish)
