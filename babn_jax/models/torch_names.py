"""Where each of our variables is in a PyTorch state dict of the ABN authors or of torchvision."""

import re

import numpy as np

_HEAD = {
    "head/norm": "bn_att",
    "head/evidence": "att_conv",
    "head/evidence/norm": "bn_att2",
    "head/logits": "att_conv2",
    "head/map": "att_conv3",
    "head/map/norm": "bn_att3",
}
_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_RESNET_LAYERS = {
    **{f"conv{n}": f"conv{n}" for n in (1, 2, 3)},
    **{f"conv{n}/norm": f"bn{n}" for n in (1, 2, 3)},
    "shortcut": "downsample.0",
    "shortcut/norm": "downsample.1",
}
_RESNEXT_LAYERS = {
    "conv1": "conv_reduce",
    "conv1/norm": "bn_reduce",
    "conv2": "conv_conv",
    "conv2/norm": "bn",
    "conv3": "conv_expand",
    "conv3/norm": "bn_expand",
    "shortcut": "shortcut.shortcut_conv",
    "shortcut/norm": "shortcut.shortcut_bn",
}
_PREACTIVATION_LAYERS = {
    "input/norm": "bn1",
    "conv1": "conv1",
    "conv1/norm": "bn2",
    "conv2": "conv2",
    "shortcut": "convShortcut",
}
_PLACE = re.compile(r"(trunk|attention|perception)/blocks_(\d+)(?:/blocks_(\d+))?/?(.*)")


def torch_name(name: str, backbone: str, depth: int) -> str:
    """Translate a flat variable name.

    >>> torch_name("batch_stats/attention/blocks_1/conv2/norm/var", "resnet", 20)
    'att_layer3.1.bn2.running_var'
    """
    module, _, leaf = name.partition("/")[2].rpartition("/")
    return f"{_module_name(module, backbone, depth)}.{_LEAVES[leaf]}"


def from_torch_layout(array: np.ndarray) -> np.ndarray:
    """OIHW to HWIO, and a linear layer's (out, in) to (in, out)."""
    return (array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T).astype(np.float32)


def _module_name(module: str, backbone: str, depth: int) -> str:
    place = _PLACE.fullmatch(module)
    if place is None:
        return _HEAD.get(module, "classifier" if backbone == "resnext" else "fc")
    part, outer, inner, layer = place.groups()
    if part == "trunk" and outer == "0":
        stem = ("conv_1_3x3", "bn_1") if backbone == "resnext" else ("conv1", "bn1")
        return stem[layer.endswith("norm")]
    last = "4" if backbone == "imagenet_resnet" else "3"
    stage, block = (outer, inner) if part == "trunk" else (last, outer)
    prefix = "att_" if part == "attention" else ""
    if backbone == "resnext":
        stage = "att" if prefix else stage
        return f"stage_{stage}.stage_{stage}_bottleneck_{block}.{_RESNEXT_LAYERS[layer]}"
    if backbone in ("resnet", "imagenet_resnet"):
        return f"{prefix}layer{stage}.{block}.{_RESNET_LAYERS[layer]}"
    if layer == "norm":  # closes the last stage
        return "bn" if backbone == "densenet" else "bn1"
    if backbone == "wide_resnet":
        return f"{prefix}block{stage}.layer.{block}.{_PREACTIVATION_LAYERS[layer]}"
    owner = f"trans{stage}" if int(block) == (depth - 4) // 6 else f"{prefix}dense{stage}.{block}"
    return f"{owner}.{_PREACTIVATION_LAYERS[layer]}"
