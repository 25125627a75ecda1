"""Turning a checkpoint of the ABN authors' PyTorch code into a run folder."""

import re
import warnings
from pathlib import Path

import numpy as np

from babn_jax.config import Config
from babn_jax.console import say
from babn_jax.errors import BabnError, some
from babn_jax.models.build import BACKBONES, build_classifier
from babn_jax.models.contract import Arrays, Backbone
from babn_jax.models.torch_names import StateDict, TorchFormat, from_torch_layout, kernel_shape
from babn_jax.runs import folder as files
from babn_jax.runs.arrays import save_arrays
from babn_jax.tasks.pictures.initial_weights import variable_shapes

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
        raise BabnError(
            "import-torch needs this package installed with its extra 'torch'."
        ) from None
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
    config, torch_format = _recognise(state)
    num_classes, *_ = kernel_shape(state, f"{torch_format.classifier}.weight")
    class_names = tuple(map(str, range(num_classes))) if class_names is None else class_names
    if len(set(class_names)) != num_classes or len(class_names) != num_classes:
        raise BabnError(
            f"The model has {num_classes} classes, and the file has {len(set(class_names))} different names."
        )
    variables = _convert(state, config, torch_format, num_classes)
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


def _recognise(state: StateDict) -> tuple[Config, TorchFormat]:
    if any(re.search(r"layer\d\.\d+\.(se|fc)", name) for name in state):
        raise BabnError("This is an SE-ResNet, which babn-jax does not have.")
    formats = {
        name: backbone.torch_format
        for name, backbone in BACKBONES.items()
        if isinstance(backbone, Backbone) and backbone.torch_format
    }
    for name, torch_format in formats.items():
        if changes := torch_format.recognise(state):
            common = {
                "model.backbone": name,
                "model.attention": any("att" in name for name in state),
                "model.dropout_rate": 0,
                "data.sources": (),
                "data.fit": "squeeze",  # these weights have never seen padding
            }
            return Config().replace({**common, **changes}), torch_format
    raise BabnError(
        f"This is none of {', '.join(formats)}. Its weights are named {some(state, 3)}."
    )


def _convert(
    state: StateDict, config: Config, torch_format: TorchFormat, num_classes: int
) -> Arrays:
    model = config.model
    wanted = variable_shapes(build_classifier(model, num_classes), config.data)
    sources = {path: torch_format.name(path, model) for path in wanted}
    unused = {name for name in state if name.startswith(torch_format.unused)}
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
