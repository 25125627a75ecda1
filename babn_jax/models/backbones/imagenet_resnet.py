"""The ResNets of torchvision, timm and `transformers`, of depth 18, 34, 50, 101 or 152, with their weights."""

import re
from collections.abc import Callable, Collection

import numpy as np

from babn_jax.config import IMAGENET_MEAN, IMAGENET_STD, Model
from babn_jax.models.abn import Stages, in_heads
from babn_jax.models.contract import Arrays, Backbone, Description, Shapes
from babn_jax.models.layers import EPSILON, Dropout
from babn_jax.models.residual import Stem, resnet_stages, resnet_torch_name
from babn_jax.models.torch_names import StateDict, TorchFormat, count_blocks, from_torch_layout

_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}
_FILTER_LENGTH = 10
# From the names in `transformers` to torchvision's.
_TO_TORCHVISION: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"^resnet\.": "",
    r"^embedder\.embedder\.": "layer.0.",
    r"^encoder\.stages\.(\d)\.layers": lambda found: f"layer{int(found[1]) + 1}",
    r"layer\.(\d)\.convolution": lambda found: f"conv{int(found[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda found: f"bn{int(found[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
}


def stages(model: Model, trunk_dropout: Dropout, branch_dropout: Dropout) -> Stages:
    if model.depth not in _BLOCKS:
        raise ValueError(f"an ImageNet ResNet's depth is 18, 34, 50, 101 or 152, not {model.depth}")
    stem, bottleneck = Stem(64, large=True), model.depth >= 50
    return resnet_stages(stem, _BLOCKS[model.depth], bottleneck, trunk_dropout, branch_dropout)


def load_weights(stored: Arrays, paths: Shapes, model: Model) -> Arrays:
    """Read a plain ResNet. The attention stage starts as a copy of its last stage."""
    stored = {_torchvision_name(name): array for name, array in stored.items()}
    sources = {path: _TORCH_FORMAT.name(path, model).removeprefix("att_") for path in paths}
    in_stages = {name for name in stored if name.startswith("layer") and name.endswith("weight")}
    if in_stages - set(sources.values()):
        raise ValueError(f"they have layers that a plain ResNet-{model.depth} lacks")
    return {
        path: from_torch_layout(stored[name]) for path, name in sources.items() if name in stored
    }


def recognise(description: Description) -> dict[str, object] | None:
    settings, names = (
        description.settings,
        dict.fromkeys(map(_torchvision_name, description.shapes)),
    )
    is_plain = re.fullmatch(r"resnet\d*", description.kind or "resnet") and not any(
        settings.get(f"downsample_in_{place}") for place in ("first_stage", "bottleneck")
    )
    if not is_plain or not count_blocks(names, "layer4."):
        return None
    return {
        "model.depth": _depth(names),
        "data.mean": tuple(settings.get("image_mean", IMAGENET_MEAN)),
        "data.std": tuple(settings.get("image_std", IMAGENET_STD)),
    }


def _torchvision_name(name: str) -> str:
    for pattern, replacement in _TO_TORCHVISION.items():
        name = re.sub(pattern, replacement, name)
    return name


def _depth(names: Collection[str]) -> int:
    per_block = 3 if "layer1.0.conv3.weight" in names else 2
    depth = 2 + per_block * sum(count_blocks(names, f"layer{stage}.") for stage in range(1, 5))
    return min(_BLOCKS, key=lambda known: abs(known - depth))


def to_common_scale(variables: Arrays) -> Arrays:
    """Scale the kernels, and the statistics that follow them, so that no output changes.

    timm's `a1` kernels are twelve times as large as torchvision's, and the size of Adam's steps
    does not follow. At one scale, one learning rate suits them all.
    """
    kernels = {
        path: value
        for path, value in variables.items()
        if path.endswith("/kernel") and not in_heads(path)
    }
    lengths = [
        np.sqrt(np.sum(kernel**2) / kernel.shape[-1])
        for path, kernel in kernels.items()
        if path.startswith("params/perception/")
    ]
    factor = float(2 ** np.round(np.log2(_FILTER_LENGTH / np.median(lengths))))
    scaled = dict(variables)
    for path, kernel in kernels.items():
        norm = f"batch_stats{path.removeprefix('params').removesuffix('kernel')}norm"
        scaled[path] = kernel * factor
        scaled[f"{norm}/mean"] = variables[f"{norm}/mean"] * factor
        scaled[f"{norm}/var"] = (variables[f"{norm}/var"] + EPSILON) * factor**2 - EPSILON
    return scaled


def _adjust_weights(variables: Arrays, sample: Callable[[], np.ndarray], model: Model) -> Arrays:
    return to_common_scale(variables) if model.start_from else variables


def _recognise_abn(state: StateDict) -> dict[str, object] | None:
    if not count_blocks(state, "layer4."):
        return None
    return {
        "model.depth": _depth(state),
        "data.image_size": 224,
        "data.crop": 224 / 256,
        "data.mean": IMAGENET_MEAN,
        "data.std": IMAGENET_STD,
    }


_TORCH_FORMAT = TorchFormat(_recognise_abn, lambda place, _: resnet_torch_name(place, last_stage=4))
BACKBONE = Backbone(
    "imagenet_resnet",
    stages,
    settings=("depth",),
    load_weights=load_weights,
    recognise=recognise,
    adjust_weights=_adjust_weights,
    torch_format=_TORCH_FORMAT,
    fine_tuning_preset="pictures_resnet",
)
