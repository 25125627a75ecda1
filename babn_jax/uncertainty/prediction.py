"""From the samples of both branches to one answer for each picture."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from babn_jax.uncertainty import evidence
from babn_jax.uncertainty.arrays import library
from babn_jax.uncertainty.branches import PERCEPTION, RULES, Selection, pick
from babn_jax.uncertainty.decomposition import Uncertainty, entropy, split_entropy
from babn_jax.uncertainty.evidence import Deferred, Evidence
from babn_jax.uncertainty.moments import Moments


class Prediction(NamedTuple):
    """Answers for N pictures. Entropies are in nats, and belong to the branch that answered.

    For a plain backbone the three attention fields are `None`.
    """

    probs: np.ndarray
    """(N, K), the mean over the samples."""
    label: np.ndarray
    """(N,), an index into the run's `class_names`."""
    branch: np.ndarray
    """(N,), which branch answered: 0 attention, 1 perception, 2 their mean."""
    entropy: np.ndarray
    """(N,), the entropy of `probs`."""
    aleatoric: np.ndarray
    """(N,), the mean of the samples' entropies."""
    epistemic: np.ndarray
    """(N,), the rest of the entropy, which comes from the samples' disagreement."""
    attention_map: np.ndarray | None
    """(N, h, w), the mean over the samples."""
    attention_std: np.ndarray | None
    """(N, h, w), the deviation over the samples."""
    attention_probs: np.ndarray | None
    """(N, K), the attention branch's own answer."""
    perception_probs: np.ndarray
    """(N, K), the perception branch's own answer."""
    features: np.ndarray
    """(N, C), the mean of the trunk's output over the pixels, or a transformer's class token. An
    ensemble has those of its members side by side."""
    evidence: Evidence | Deferred
    """What `evidence_map` and `evidence_std` read."""
    novelty: np.ndarray | None = None
    """(N,), for a transformer: how far the most unusual patch lies from the training patches."""
    off_scale: np.ndarray | None = None
    """(N,), whether the picture's values do not fit the run's scale, which sends it to review."""
    last_features: Any = None
    """(N, C), the mean of what the classifier reads, or a transformer's class token."""

    @property
    def evidence_map(self) -> np.ndarray:
        """(N, h, w), from 0 to 1, over the whole picture: the evidence for `label`, or in a run with
        a good class for any defect. It peaks near that probability. A convolutional network
        computes it when it is first read, which takes a little longer than the prediction did."""
        return self.evidence.mean

    @property
    def evidence_std(self) -> np.ndarray:
        """(N, h, w), its deviation over the samples."""
        return self.evidence.std

    @property
    def confidence(self) -> np.ndarray:
        """(N,), the probability of `label`."""
        return self.probs.max(axis=-1)

    @property
    def branches_disagree(self) -> np.ndarray:
        """(N,), whether the two branches name different classes."""
        other = self.perception_probs if self.attention_probs is None else self.attention_probs
        return other.argmax(axis=-1) != self.perception_probs.argmax(axis=-1)

    @property
    def uncertainty(self) -> Uncertainty:
        """The probabilities and entropies, as `decompose` returns them."""
        return Uncertainty._make([self.probs, self.entropy, self.aleatoric, self.epistemic])


class Temperatures(NamedTuple):
    """What each branch's logits are divided by."""

    attention: float = 1.0
    perception: float = 1.0


UNCALIBRATED = Temperatures()


class Sampled(NamedTuple):
    """What the network gives for each sample and picture."""

    attention_logits: jax.Array | None
    perception_logits: jax.Array
    attention_map: jax.Array | None
    features: jax.Array
    evidence: jax.Array | None  # None where no map is wanted
    novelty: jax.Array | None = None
    last_features: Any = None


Members = Sampled | list[Sampled]
"""What one network gives, or each member of an ensemble."""


def each_member(change: Callable[[Sampled], Sampled], sampled: Members) -> Members:
    return [*map(change, sampled)] if isinstance(sampled, list) else change(sampled)


def pooled(sampled: Members) -> Sampled:
    """T samples from each of M members are T times M samples."""
    if not isinstance(sampled, list):
        return sampled
    return jax.tree.map(lambda *each: library(each[0]).concatenate(each), *sampled)


class Answering(NamedTuple):
    """What decides how samples become an answer."""

    rule: str
    good: int | None = None  # the class of good parts
    sees_all_samples: bool = True  # in one call of `measure`


class _Branch(NamedTuple):
    probs: jax.Array
    entropy: jax.Array


class _Branches(NamedTuple):
    attention: _Branch | None
    perception: _Branch


class _Measured(NamedTuple):
    """What is averaged over the samples."""

    by_temperatures: list[_Branches]
    attention_map: jax.Array | None
    features: jax.Array
    evidence_maps: (
        jax.Array | None
    )  # (..., h, w, 1), or one for each class until the answer is known
    novelty: jax.Array | None
    last_features: jax.Array


def measurer(
    temperatures: Sequence[Temperatures], readout: jax.Array | np.ndarray, how: Answering
) -> Callable[[Members], _Measured]:
    """The `measure` of `Sampler.summarise`. Other temperatures need no new compilation.

    The evidence map is for the answer at the first of the temperatures.
    """
    return Partial(_measure_for(how), np.array(temperatures, np.float32), readout)


@functools.cache
def finisher(rule: str) -> Callable[[Moments[_Measured]], list[Prediction]]:
    """The `finish` of `Sampler.summarise`. It gives the answers at each of the temperatures."""
    return Partial(
        lambda moments: [_answer(rule, each, moments) for each in moments.mean.by_temperatures]
    )


@functools.cache
def _measure_for(how: Answering) -> Callable[..., _Measured]:
    return lambda *args: _measure(how, *args)


def _measure(
    how: Answering, temperatures: jax.Array, readout: jax.Array, members: Members
) -> _Measured:
    def branch(logits: jax.Array, temperature: jax.Array) -> _Branch:
        probs = jax.nn.softmax(logits / temperature)
        return _Branch(probs, entropy(probs))

    sampled = pooled(members)
    attention, perception = sampled.attention_logits, sampled.perception_logits
    branches = [
        _Branches(
            None if attention is None else branch(attention, of_attention),
            branch(perception, of_perception),
        )
        for of_attention, of_perception in temperatures
    ]
    maps = None if sampled.evidence is None else _maps(how, sampled.evidence, readout, branches[0])
    return _Measured(
        branches,
        sampled.attention_map,
        sampled.features,
        maps,
        sampled.novelty,
        sampled.last_features,
    )


def _maps(how: Answering, seen: jax.Array, readout: jax.Array, branches: _Branches) -> jax.Array:
    probs = (branches.perception.probs + (branches.attention or branches.perception).probs) / 2
    if how.good is not None:
        return evidence.for_any_defect(seen, readout, probs, how.good)
    readout -= readout.mean(axis=1, keepdims=True)  # what all classes gain is evidence for none
    if how.sees_all_samples:  # the answer is known, so the other classes need no map
        label = _select(how.rule, jax.tree.map(lambda x: x.mean(axis=0), branches)).probs.argmax(-1)
        readout = readout.T[label, :, None]
        probs = jnp.take_along_axis(probs, label[None, :, None], axis=-1)
    return evidence.for_classes(seen, readout, probs)


def _select(rule: str, branches: _Branches) -> Selection:
    attention, perception = branches
    if attention is None:
        return Selection(perception.probs, jnp.full(len(perception.probs), PERCEPTION))
    return RULES[rule](attention.probs, perception.probs)


def _answer(rule: str, branches: _Branches, moments: Moments[_Measured]) -> Prediction:
    (attention, perception), (probs, branch) = branches, _select(rule, branches)
    mean_entropy = pick(branch, (attention or perception).entropy, perception.entropy)
    mapped = _select(rule, moments.mean.by_temperatures[0]).probs.argmax(axis=-1)
    evidence_map, evidence_variance = jax.tree.map(
        lambda maps: maps[jnp.arange(len(maps)), :, :, mapped % maps.shape[-1]],
        (moments.mean.evidence_maps, moments.variance.evidence_maps),
    )
    parts = split_entropy(probs, mean_entropy)
    fields = {
        "probs": probs,
        "label": probs.argmax(axis=-1),
        "branch": branch,
        "entropy": parts.total,
        "aleatoric": parts.aleatoric,
        "epistemic": parts.epistemic,
        "attention_map": moments.mean.attention_map,
        "attention_std": jax.tree.map(jnp.sqrt, moments.variance.attention_map),
        "attention_probs": attention and attention.probs,
        "perception_probs": perception.probs,
        "features": moments.mean.features,
        "last_features": moments.mean.last_features,
        "novelty": moments.mean.novelty,
        "evidence": Evidence(evidence_map, jax.tree.map(jnp.sqrt, evidence_variance)),
    }
    return Prediction(**fields)  # type: ignore[arg-type]  # they become NumPy arrays on the host
