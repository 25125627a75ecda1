"""Turning a checkpoint of the ABN authors' PyTorch code into a run folder."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from babn_jax.config import IMAGENET_MEAN, IMAGENET_STD, Config
from babn_jax.console import say
from babn_jax.errors import BabnError, some
from babn_jax.models.backbones.resnet import IMAGENET_BLOCKS
from babn_jax.models.build import build_classifier
from babn_jax.models.torch_names import from_torch_layout, torch_name
from babn_jax.runs import folder as files
from babn_jax.runs.arrays import save_arrays
from babn_jax.tasks.classification.initial_weights import variable_shapes

StateDict = dict[str, np.ndarray]
NOTE = (
    "These imported weights run without dropout and are not calibrated. Entropy shows ambiguity "
    "between classes, but not what the model has never seen. babn train --start-from adds both."
)


def import_torch(checkpoint: Path, workdir: Path, class_file: Path | None = None) -> None:
    names = None
    if class_file:
        lines = class_file.read_text("utf-8-sig", "replace").splitlines()
        names = tuple(line.strip() for line in lines if line.strip())
    import_state_dict(read_checkpoint(checkpoint), workdir, names)


def read_checkpoint(path: Path) -> StateDict:
    """Read tensors only. PyTorch's restricted loader refuses a file that would run code."""
    if not path.is_file():
        raise BabnError(f"{path} is not a file.")
    try:
        import torch
    except ImportError:
        raise BabnError("import-torch needs an extra: pip install 'babn-jax[torch]'") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise BabnError(
            f"{path} is damaged, is not a PyTorch checkpoint, or holds more than tensors and plain values."
        ) from error
    state = stored.get("state_dict", stored) if isinstance(stored, dict) else None
    if not isinstance(state, dict) or not all(
        isinstance(value, torch.Tensor) for value in state.values()
    ):
        raise BabnError(f"{path} holds no state dict.")
    return {str(name): value.detach().float().numpy() for name, value in state.items()}


def import_state_dict(
    state: StateDict, workdir: Path, class_names: tuple[str, ...] | None = None
) -> None:
    state = {
        name.removeprefix("module."): value
        for name, value in state.items()
        if not name.endswith("num_batches_tracked")
    }
    config, num_classes = _infer(state)
    class_names = tuple(map(str, range(num_classes))) if class_names is None else class_names
    if len(set(class_names)) != num_classes or len(class_names) != num_classes:
        raise BabnError(
            f"The model has {num_classes} classes, and the file has {len(set(class_names))} different names."
        )
    variables = _convert(state, config, num_classes)
    if (workdir / files.SETTINGS).exists():
        raise BabnError(f"{workdir} already holds a run. Choose another --workdir.")
    files.check_same_config(workdir, config)
    with files.locked(workdir):
        files.claim(workdir, files.Settings(config=config, class_names=class_names, notes=(NOTE,)))
        save_arrays(workdir / files.WEIGHTS, variables)
        save_arrays(workdir / files.CALIBRATION, {})
    say(
        f"Imported a {config.model.backbone} of depth {config.model.depth} with {num_classes} classes into {workdir}"
    )
    say(NOTE)


def _infer(state: StateDict) -> tuple[Config, int]:
    def blocks(prefix: str) -> int:
        return len(
            {
                match[1]
                for name in state
                if (match := re.match(rf"{re.escape(prefix)}(\d+)\.", name))
            }
        )

    def shape(name: str) -> tuple[int, ...]:
        if name not in state or state[name].ndim < 2:
            raise BabnError(f"The checkpoint lacks the weights {name}.")
        return state[name].shape

    if any(re.search(r"layer\d\.\d+\.(se|fc)", name) for name in state):
        raise BabnError("This is an SE-ResNet, which babn-jax does not have.")
    fields: dict[str, Any]
    if count := blocks("stage_1.stage_1_bottleneck_"):
        outputs, per_group, *_ = shape("stage_1.stage_1_bottleneck_0.conv_conv.weight")
        fields = {"backbone": "resnext", "depth": 9 * count + 2, "width": outputs // per_group}
    elif count := blocks("dense1."):
        fields = {
            "backbone": "densenet",
            "depth": 6 * count + 4,
            "width": shape("dense1.0.conv2.weight")[0],
        }
    elif count := blocks("block1.layer."):
        fields = {
            "backbone": "wide_resnet",
            "depth": 6 * count + 4,
            "width": shape("block1.layer.0.conv1.weight")[0] // 16,
        }
    elif blocks("layer4."):
        per_block = 3 if "layer1.0.conv3.weight" in state else 2
        depth = 2 + per_block * sum(blocks(f"layer{stage}.") for stage in range(1, 5))
        fields = {
            "backbone": "imagenet_resnet",
            "depth": min(IMAGENET_BLOCKS, key=lambda known: abs(known - depth)),
        }
    elif count := blocks("layer1."):
        fields = {"backbone": "resnet", "depth": 6 * count + 2}
    else:
        raise BabnError(
            f"This is no ResNet, Wide ResNet, DenseNet or ResNeXt. Its weights are named {some(state, 3)}."
        )

    num_classes = shape("classifier.weight" if fields["backbone"] == "resnext" else "fc.weight")[0]
    fields |= {"attention": any("att" in name for name in state), "dropout_rate": 0}
    changes = {f"model.{name}": value for name, value in fields.items()}
    changes["data.sources"] = ()
    if fields["backbone"] == "imagenet_resnet":
        changes |= {
            "data.image_size": 224,
            "data.crop": 224 / 256,
            "data.mean": IMAGENET_MEAN,
            "data.std": IMAGENET_STD,
        }
    return Config().replace(changes), num_classes


def _convert(state: StateDict, config: Config, num_classes: int) -> StateDict:
    model = config.model
    wanted = variable_shapes(build_classifier(model, num_classes), config.data.image_size)
    sources = {name: torch_name(name, model.backbone, model.depth) for name in wanted}
    # ResNeXt's checkpoints hold this layer, and its forward pass skips it.
    unused = {name for name in state if model.backbone == "resnext" and name.startswith("bn_att.")}
    problems = {
        "missing": sorted(set(sources.values()) - set(state)),
        "surplus": sorted(set(state) - set(sources.values()) - unused),
    }
    variables = {
        name: from_torch_layout(state[source])
        for name, source in sources.items()
        if source in state
    }
    problems["misshapen"] = [
        sources[name] for name, value in variables.items() if value.shape != wanted[name].shape
    ]
    problems["not finite"] = [
        sources[name] for name, value in variables.items() if not np.isfinite(value).all()
    ]
    if listed := [f"{kind}: {some(names)}" for kind, names in problems.items() if names]:
        raise BabnError(
            f"The checkpoint does not fit a {model.backbone} of depth {model.depth}. Weights {'; '.join(listed)}."
        )
    return variables
