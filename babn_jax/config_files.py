"""Finding a config: a Python file, or the name of a preset."""

import importlib.resources
import os
import runpy
from pathlib import Path

import pydantic

from babn_jax.config import Config, describe_invalid
from babn_jax.data.named.cifar import LAYOUTS, is_cifar
from babn_jax.errors import BabnError, closest
from babn_jax.runs.folder import read_settings


def load_config(name: str | os.PathLike[str]) -> Config:
    """Run a config file, or the preset of that name, and return its `config`."""
    path = Path(name)
    if not path.is_file():
        presets = {
            file.name.removesuffix(".py"): file
            for file in importlib.resources.files("babn_jax.presets").iterdir()
        }
        known = sorted(preset for preset in presets if not preset.startswith(("_", ".")))
        if str(name) not in known:
            raise BabnError(
                f"There is no config file or preset '{name}'.{closest(path.stem, known)} Presets: {', '.join(known)}."
            )
        path = Path(str(presets[str(name)]))
    try:
        config = runpy.run_path(str(path)).get("config")
    except pydantic.ValidationError as error:
        raise BabnError(f"{path}: {describe_invalid(error)}") from None
    except Exception as error:
        raise BabnError(f"The config file {path} fails: {type(error).__name__}: {error}") from error
    if not isinstance(config, Config):
        raise BabnError(f"{path} must define `config = Config(...)`.")
    return config


def preset_for(source: str, has_target: bool, start_from: str | None) -> str:
    """The preset that suits a source, where the user names none."""
    if has_target:
        return "table"
    if start_from and Path(start_from).is_dir():
        pretrained = read_settings(Path(start_from)).config.model.backbone == "imagenet_resnet"
        return "pictures" if pretrained else "finetune"
    if source in LAYOUTS or is_cifar(Path(source)):
        return "abn_fast"
    return {"digits": "quickstart", "gap": "regression_gap"}.get(source, "pictures")
