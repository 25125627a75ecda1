"""The weights that training starts from: random, pretrained, or another run's."""

import functools
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import unflatten_dict

from babn_jax.config import Config
from babn_jax.console import say
from babn_jax.data.examples import TEST, TRAIN, TRAIN_ONLY, VALIDATION, Dataset, Examples
from babn_jax.data.pictures.reading import fit_array
from babn_jax.errors import BabnError, some
from babn_jax.models.abn import ABN
from babn_jax.models.backbones.shallow import whitening_kernel
from babn_jax.models.rescaling import to_common_scale
from babn_jax.models.torch_names import from_torch_layout, torch_name
from babn_jax.runs.arrays import flatten
from babn_jax.runs.folder import read_seen, read_settings
from babn_jax.tasks.loading import load_classifier
from babn_jax.training.augmentation import normalise

_INHERITED = (
    ("backbone", "depth", "width", "widths", "pooled_attention", "whitening_floor", "attention"),
    ("image_size", "crop", "mean", "std"),
)
_WHITENING = "constants/trunk/blocks_0/whitening"


def inherit(config: Config, start_from: str) -> Config:
    """Set `model.start_from`. A run folder also hands on its architecture and preprocessing."""
    path = Path(start_from)
    changes: dict[str, Any] = {
        "model.start_from": str(path.resolve()) if path.exists() else start_from
    }
    if path.is_dir():
        parent = read_settings(path).config.flat()
        for section, fields in zip(("model", "data"), _INHERITED, strict=True):
            changes |= {f"{section}.{field}": parent[f"{section}.{field}"] for field in fields}
    return config.replace(changes)


def keep_parents_data_in_training(
    dataset: Dataset, config: Config
) -> tuple[Dataset, frozenset[str]]:
    """What a parent run was fitted on cannot be held out. Returns also those files' digests."""
    parent = Path(config.model.start_from or "")
    if not config.model.start_from or not parent.is_dir():
        return dataset, frozenset()
    fitted, held = (
        frozenset(read_seen(parent, "train", "inherited")),
        read_seen(parent, "calibration", "certification"),
    )
    roles, digests = dataset.roles.copy(), dataset.examples.digests
    if digests is not None:
        known = np.array([digest.decode() in fitted for digest in digests])
        roles[np.array([digest.decode() in held for digest in digests]) & (roles == TRAIN)] = (
            VALIDATION
        )
    else:  # arrays have no identity, so a source with as many classes is taken to be the parent's
        known = np.full(
            len(roles), len(read_settings(parent).class_names) == len(dataset.class_names)
        )
    known &= roles != TEST
    if known.any():
        say(
            f"{known.sum()} images may have shaped the starting weights, so none of those is held out."
        )
    return dataset._replace(roles=np.where(known, TRAIN_ONLY, roles)), fitted


def variable_shapes(model: ABN, image_size: int) -> dict[str, jax.ShapeDtypeStruct]:
    images = jax.ShapeDtypeStruct((1, image_size, image_size, 3), np.float32)
    return flatten(jax.eval_shape(model.init, jax.random.key(0), images))


def initial_variables(
    config: Config, model: ABN, examples: Examples, class_names: tuple[str, ...]
) -> Any:
    images = jax.ShapeDtypeStruct(
        (1, config.data.image_size, config.data.image_size, 3), np.float32
    )
    variables = flatten(jax.device_get(model.lazy_init(jax.random.key(config.seed), images)))
    if _WHITENING in variables:
        chosen = np.random.default_rng(config.seed).permutation(len(examples))[
            : 2**19 // images.shape[1] ** 2
        ]
        sample = np.stack(
            [fit_array(image, config.data) for image in np.asarray(examples.inputs[chosen])]
        )
        variables[_WHITENING] = whitening_kernel(
            np.asarray(normalise(sample, config.data)), config.model.whitening_floor
        )
    if origin := config.model.start_from:
        read = (
            functools.partial(_from_run, class_names) if Path(origin).is_dir() else _from_pretrained
        )
        found = read(origin, config, list(variables))
        unfit = [
            name
            for name, value in found.items()
            if value is None or value.shape != variables[name].shape
        ]
        if unfit:
            model_name = f"{config.model.backbone} of depth {config.model.depth}"
            raise BabnError(
                f"The weights in {origin} do not fit a {model_name}: see {some(unfit, 2)}."
            )
        variables |= found
        if config.model.backbone == "imagenet_resnet":
            variables = to_common_scale(variables)
    return unflatten_dict(variables, sep="/")


def _depends_on_classes(name: str) -> bool:
    return name.split("/")[1] in ("head", "classifier")


def _from_run(
    class_names: tuple[str, ...], origin: str, config: Config, names: list[str]
) -> dict[str, Any]:
    parent = load_classifier(Path(origin), "--start-from")
    stored = flatten(parent.variables)
    same_classes = parent.class_names == class_names or parent.settings.matches_by_order(
        class_names
    )
    if not same_classes:
        say("The classes differ from the starting run's, so both heads start afresh.")
    return {
        name: stored.get(name) for name in names if same_classes or not _depends_on_classes(name)
    }


def _from_pretrained(origin: str, config: Config, names: list[str]) -> dict[str, Any]:
    """Read a plain ResNet. The attention stage starts as a copy of its last stage."""
    if config.model.backbone != "imagenet_resnet":
        raise BabnError(
            f"'{origin}' is not a run folder, and only imagenet_resnet starts from other weights."
        )
    path = Path(origin) if Path(origin).exists() else _download(origin)
    try:
        stored = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError) as error:
        raise BabnError(f"{origin} is not a safetensors file of float weights.") from error
    sources = {
        name: torch_name(name, config.model.backbone, config.model.depth).removeprefix("att_")
        for name in names
        if not _depends_on_classes(name)
    }
    surplus = [
        name
        for name in stored
        if name.startswith("layer") and name.endswith("weight") and name not in sources.values()
    ]
    if surplus:
        raise BabnError(
            f"{origin} has more layers than depth {config.model.depth}: set --config.model.depth."
        )
    return {
        name: from_torch_layout(stored[source]) if source in stored else None
        for name, source in sources.items()
    }


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    if repository.endswith(".safetensors") or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository):
        raise BabnError(f"There is no run folder or weights file '{repository}'.")
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the client raises errors of its HTTP library as well as its own
        raise BabnError(
            f"Cannot download the pretrained weights '{repository}' ({type(error).__name__}). Get "
            f"https://huggingface.co/{repository}/resolve/main/model.safetensors and pass --start-from FILE."
        ) from error
