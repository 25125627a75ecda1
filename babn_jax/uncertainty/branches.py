"""Rules that turn the two branches' probabilities into one answer."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, Real

from babn_jax.uncertainty.decomposition import entropy

ATTENTION, PERCEPTION, BOTH = 0, 1, 2
BRANCH_NAMES = ("attention", "perception", "both")

Probs = Real[ArrayLike, "*batch K"]


class Selection(NamedTuple):
    """The answer, and where it came from: 0 attention, 1 perception, 2 the mean of both."""

    probs: Float[Array, "*batch K"]
    branch: Int[Array, "*batch"]


Rule = Callable[[ArrayLike, ArrayLike], Selection]


def select_branch(attention_probs: Probs, perception_probs: Probs) -> Selection:
    """The paper's rule: the branch of lower entropy answers, and perception wins ties.

    Examples:
        >>> select_branch(jnp.array([[0.9, 0.1]]), jnp.array([[0.4, 0.6]])).branch.tolist()
        [0]
    """
    attention_wins = entropy(attention_probs) < entropy(perception_probs)
    return _answer(
        attention_probs, perception_probs, jnp.where(attention_wins, ATTENTION, PERCEPTION)
    )


def attention_only(attention_probs: Probs, perception_probs: Probs) -> Selection:
    """The attention branch always answers."""
    return _answer(attention_probs, perception_probs, ATTENTION)


def perception_only(attention_probs: Probs, perception_probs: Probs) -> Selection:
    """The perception branch always answers, as in the original ABN."""
    return _answer(attention_probs, perception_probs, PERCEPTION)


def mean_of_branches(attention_probs: Probs, perception_probs: Probs) -> Selection:
    """The two branches' probabilities are averaged."""
    return _answer(attention_probs, perception_probs, BOTH)


RULES: dict[str, Rule] = {
    "entropy": select_branch,
    "attention": attention_only,
    "perception": perception_only,
    "mean": mean_of_branches,
}


def pick(branch: ArrayLike, attention: ArrayLike, perception: ArrayLike) -> Array:
    """Take each value from the branch that answered, or the mean where both did."""
    attention, perception = jnp.asarray(attention), jnp.asarray(perception)
    either = jnp.where(branch == ATTENTION, attention, perception)
    return jnp.where(branch == BOTH, (attention + perception) / 2, either)


def _answer(attention: ArrayLike, perception: ArrayLike, branch: ArrayLike) -> Selection:
    branch = jnp.broadcast_to(branch, jnp.asarray(attention).shape[:-1]).astype(jnp.int32)
    return Selection(pick(branch[..., None], attention, perception), branch)
