"""The weights that training starts from: random, pretrained, or another run's."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from babn_jax.config import Config, Data, Model
from babn_jax.console import say
from babn_jax.data.examples import Examples
from babn_jax.data.pictures.reading import fit_all
from babn_jax.errors import BabnError, some
from babn_jax.models.abn import ABN, Variables, in_heads
from babn_jax.models.build import picture_backbone
from babn_jax.models.contract import Arrays
from babn_jax.models.inputs import normalise, one_picture
from babn_jax.runs.arrays import flatten
from babn_jax.runs.folder import WEIGHTS, is_run, read_finished
from babn_jax.runs.pretrained import find_pretrained
from babn_jax.tasks.pictures.members import is_ensemble
from babn_jax.tasks.pictures.parents import read_parent

_SAMPLE_PIXELS = 2**19


class Initial(NamedTuple):
    variables: Variables
    revision: str | None  # of weights from Hugging Face


class _Source(NamedTuple):
    arrays: Mapping[str, np.ndarray]  # by our paths
    has_heads: bool
    revision: str | None = None


def variable_shapes(model: ABN, data: Data) -> dict[str, jax.ShapeDtypeStruct]:
    return flatten(jax.eval_shape(model.init, jax.random.key(0), one_picture(data)))


def initial_variables(
    config: Config, model: ABN, examples: Examples, class_names: tuple[str, ...]
) -> Initial:
    drawn = model.lazy_init(jax.random.key(config.training_seed), one_picture(config.data))
    variables, revision = flatten(jax.device_get(drawn)), None
    if origin := config.model.start_from:
        source = (
            _from_run(origin, class_names)
            if is_run(Path(origin))
            else _from_file(origin, variables, config.model)
        )
        given = {"trunk", *(_stage(path) for path in source.arrays)}
        wanted = [
            path
            for path in variables
            if (source.has_heads if in_heads(path) else _stage(path) in given)
        ]
        shapes = {path: np.shape(array) for path, array in source.arrays.items()}
        unfit = [path for path in wanted if shapes.get(path) != variables[path].shape]
        if unfit:
            raise BabnError(
                f"The weights in {origin} do not fit this {config.model.backbone_name}: see {some(unfit, 2)}."
            )
        variables |= {path: source.arrays[path] for path in wanted}
        revision = source.revision

    def sample() -> np.ndarray:
        order = np.random.default_rng(config.training_seed).permutation(len(examples))
        chosen = order[: max(1, _SAMPLE_PIXELS // math.prod(config.data.input_shape[:2]))]
        return np.asarray(
            normalise(fit_all(examples.inputs[chosen], config.data).pixels, config.data)
        )

    if adjust := picture_backbone(config.model).adjust_weights:
        variables = adjust(variables, sample, config.model)
    return Initial(unflatten_dict(variables, sep="/"), revision)


def _stage(path: str) -> str:
    _, stage, *_ = path.split("/")
    return stage


def _from_run(origin: str, class_names: tuple[str, ...]) -> _Source:
    parent = read_parent(Path(origin))
    arrays = read_finished(Path(origin), WEIGHTS)
    if is_ensemble(unflatten_dict(arrays, sep="/")):
        raise BabnError(f"{origin} holds an ensemble. Start from one of its members.")
    same_classes = parent.class_names == class_names or parent.matches_by_order(class_names)
    if not same_classes:
        say("The classes differ from the starting run's, so both heads start afresh.")
    return _Source(arrays, has_heads=same_classes)


def _from_file(origin: str, variables: Arrays, model: Model) -> _Source:
    backbone = picture_backbone(model)
    if backbone.load_weights is None:
        raise BabnError(
            f"'{origin}' is not a run folder, and the backbone '{backbone.name}' reads no other weights."
        )
    pretrained = find_pretrained(origin)
    if pretrained.revision:
        say(f"Starting from {origin.partition('@')[0]}@{pretrained.revision}")
    shapes = {path: array.shape for path, array in variables.items() if not in_heads(path)}
    try:
        return _Source(
            backbone.load_weights(pretrained.arrays(), shapes, model), False, pretrained.revision
        )
    except ValueError as error:
        raise BabnError(f"The weights in {origin} do not fit: {error}.") from error
