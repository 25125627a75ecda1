"""The forward pass that is sampled, for classes and for a number alike."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from babn_jax.config import Config
from babn_jax.models.abn import ABN, Variables, in_heads, outputs_and_inner
from babn_jax.models.inputs import normalise, one_picture
from babn_jax.runs.arrays import flatten
from babn_jax.tasks.pictures.members import is_ensemble, members_of
from babn_jax.uncertainty.prediction import Members, Sampled, each_member
from babn_jax.uncertainty.sampler import Sampler
from babn_jax.xla.arithmetic import Arithmetic
from babn_jax.xla.precision import choose_arithmetic

ImageForward = Callable[[Variables, jax.Array], Any]
"""It gives `Sampled`, or for an ensemble a list of those."""
_USUAL_MAP_CELLS = 64
STORED = np.float16
"""The type in which a frozen trunk's features are kept."""


def image_forward(model: ABN, config: Config, arithmetic: Arithmetic) -> ImageForward:
    """Return `forward(variables, uint8 images)`, in evaluation mode."""

    def forward(variables: Variables, images: jax.Array) -> Members:
        inputs = images if model.takes_features else normalise(images, config.data)
        answer = _by_each_member if is_ensemble(variables) else _by_one
        return answer(model, variables, inputs, arithmetic)

    return _on_both_views(forward) if config.predict.mirror else forward


def picture_sampler(
    model: ABN,
    variables: Variables,
    config: Config,
    num_samples: int | None,
    with_evidence: bool = True,
) -> Sampler[Sampled]:
    whole = image_forward(model, config, choose_arithmetic(config.predict.precision))

    def forward(variables: Variables, images: jax.Array) -> Any:
        sampled = whole(variables, images)
        return (
            sampled if with_evidence else each_member(lambda x: x._replace(evidence=None), sampled)
        )

    example = np.zeros(config.data.input_shape, np.uint8)
    if model.takes_features:
        example = np.zeros(feature_shape(model, variables, config), STORED)
    heavy_trunk = model.light_branches and not model.takes_features
    # With many classes the head has the largest kernel, but its evidence would overflow a large tile.
    arrays = flatten(members_of(variables)[0])
    kernel = max(each.size for path, each in arrays.items() if not in_heads(path))
    return Sampler(
        forward,
        variables,
        example,
        num_samples,
        config.predict.masks,
        heavy_trunk=heavy_trunk,
        largest_kernel=kernel,
        outputs=model.num_classes * _USUAL_MAP_CELLS,
    )


def feature_shape(model: ABN, variables: Variables, config: Config) -> tuple[int, ...]:
    """The shape of one picture's `fixed_features`."""

    def fixed(variables: Variables, images: jax.Array) -> object:
        return model.apply(variables, images, method="fixed_features")

    return jax.eval_shape(fixed, variables, one_picture(config.data)).shape[1:]


def _by_one(model: ABN, variables: Variables, inputs: jax.Array, arithmetic: Arithmetic) -> Sampled:
    outputs, inner = outputs_and_inner(model, variables, inputs, arithmetic)
    return Sampled(**outputs._asdict(), **inner._asdict())


def _by_each_member(
    model: ABN, variables: Variables, inputs: jax.Array, arithmetic: Arithmetic
) -> list[Sampled]:
    members = members_of(variables)
    if model.frozen_trunk and not model.takes_features:
        inputs = cast(
            jax.Array, model.apply(members[0], inputs, arithmetic, method="fixed_features")
        )
        model = model.clone(takes_features=True)
    answers = [_by_one(model, member, inputs, arithmetic) for member in members]
    side_by_side: dict[str, Any] = {
        name: jnp.concatenate([getattr(each, name) for each in answers], axis=1)
        for name in ("features", "last_features")
    }

    def by_class(evidence: Any, member: Variables) -> jax.Array:
        return jnp.dot(evidence, model.readout(member), precision="highest")

    return [
        each._replace(**side_by_side, evidence=by_class(each.evidence, member))
        for each, member in zip(answers, members, strict=True)
    ]


def _on_both_views(forward: ImageForward) -> ImageForward:
    """Average over an image and its mirror image. They share a batch, and so their masks."""

    def averaged(both: Sampled) -> Sampled:
        count = len(both.features) // 2
        attention_map, evidence = jax.tree.map(
            lambda maps: jnp.concatenate([maps[:count], maps[count:, :, ::-1]]),
            (both.attention_map, both.evidence),
        )
        both = both._replace(attention_map=attention_map, evidence=evidence)
        return jax.tree.map(lambda x: (x[:count] + x[count:]) / 2, both)

    return lambda variables, images: each_member(
        averaged, forward(variables, jnp.concatenate([images, images[:, :, ::-1]]))
    )
