"""What Wide ResNet and DenseNet share. Both normalise before they convolve."""

import flax.linen as nn
import jax

from babn_jax.models.layers import Mode, Norm

TORCH_LAYERS = {
    "input/norm": "bn1",
    "conv1": "conv1",
    "conv1/norm": "bn2",
    "conv2": "conv2",
    "shortcut": "convShortcut",
}


class Activate(nn.Module):
    """Batch norm and ReLU."""

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return nn.relu(Norm(x.shape[-1], name="norm")(x, mode))


def blocks_per_stage(depth: int) -> int:
    if depth < 10 or depth % 6 != 4:
        raise ValueError(f"this backbone's depth is 6n+4 (10, 16, 22, 28, ..., 100), not {depth}")
    return (depth - 4) // 6
