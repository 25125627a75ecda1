"""Giving pretrained kernels one size, so that one learning rate suits them all.

timm's `a1` kernels are twelve times as large as torchvision's, and Adam's steps ignore that.
"""

import numpy as np

from babn_jax.models.layers import EPSILON

_FILTER_LENGTH = 10


def to_common_scale(variables: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Scale a ResNet's kernels, and the statistics that follow them, leaving its outputs the same."""
    stages = ("params/trunk/", "params/attention/", "params/perception/")
    kernels = {
        name: value
        for name, value in variables.items()
        if name.startswith(stages) and name.endswith("/kernel")
    }
    lengths = [
        np.sqrt(np.sum(kernel**2) / kernel.shape[-1])
        for name, kernel in kernels.items()
        if name.startswith(stages[-1])
    ]
    factor = float(2 ** np.round(np.log2(_FILTER_LENGTH / np.median(lengths))))
    scaled = dict(variables)
    for name, kernel in kernels.items():
        norm = f"batch_stats{name.removeprefix('params').removesuffix('kernel')}norm"
        scaled[name] = kernel * factor
        scaled[f"{norm}/mean"] = variables[f"{norm}/mean"] * factor
        scaled[f"{norm}/var"] = (variables[f"{norm}/var"] + EPSILON) * factor**2 - EPSILON
    return scaled
