"""Finding our variables in a PyTorch state dict. Each backbone names the layers of its stages."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from babn_jax.config import Model
from babn_jax.errors import BabnError

StateDict = Mapping[str, np.ndarray]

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
_IN_CHAINS = re.compile(r"(trunk|attention|perception)/blocks_(\d+)(?:/blocks_(\d+))?/?(.*)")


class Place(NamedTuple):
    """Where a layer is, in a backbone whose trunk is a `Chain` of a stem and of `Chain`s."""

    stage: int | None  # 0 for the stem, and None for the last stage, which both branches have
    block: int
    layer: str  # its path within the block
    in_attention: bool

    @property
    def prefix(self) -> str:
        """What the ABN authors put before the names of the attention stage."""
        return "att_" if self.in_attention else ""


class TorchFormat(NamedTuple):
    """How the ABN authors' code stores one backbone."""

    # Returns the changes to the config, if the checkpoint is of this backbone.
    recognise: Callable[[StateDict], Mapping[str, object] | None]
    layer_name: Callable[[Place, Model], str]
    classifier: str = "fc"
    unused: tuple[str, ...] = ()  # prefixes of stored weights that their forward pass skips

    def name(self, path: str, model: Model) -> str:
        """Translate a path such as `batch_stats/attention/blocks_1/conv2/norm/var`."""
        module, _, leaf = path.partition("/")[2].rpartition("/")
        if not (match := _IN_CHAINS.fullmatch(module)):
            return f"{_HEAD.get(module, self.classifier)}.{_LEAVES[leaf]}"
        part, outer, inner, layer = match.groups()
        stage, block = (int(outer), inner or 0) if part == "trunk" else (None, outer)
        place = Place(stage, int(block), layer, part == "attention")
        return f"{self.layer_name(place, model)}.{_LEAVES[leaf]}"


def from_torch_layout(array: np.ndarray) -> np.ndarray:
    """OIHW to HWIO, and a linear layer's (out, in) to (in, out)."""
    return (array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T).astype(np.float32)


def count_blocks(state: Iterable[str], prefix: str) -> int:
    """How many different numbers follow `prefix` in the names."""
    matches = (re.match(rf"{re.escape(prefix)}(\d+)\.", name) for name in state)
    return len({match[1] for match in matches if match})


def kernel_shape(state: StateDict, name: str) -> tuple[int, ...]:
    if name not in state or state[name].ndim < 2:
        raise BabnError(f"The checkpoint lacks the weights {name}.")
    return state[name].shape
