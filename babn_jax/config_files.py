"""Finding a config or a backbone: in a Python file that the user names, or among the presets."""

import importlib.resources
import os
import runpy
import sys
from pathlib import Path

import pydantic

from babn_jax.config import Config, describe_invalid
from babn_jax.data.named.cifar import LAYOUTS, is_cifar
from babn_jax.data.pictures.numbered import lists_pictures
from babn_jax.errors import BabnError, closest, describe_failure, some
from babn_jax.models.build import BACKBONES
from babn_jax.models.contract import Architecture, Backbone
from babn_jax.runs.folder import is_run, read_settings
from babn_jax.tasks.pictures.architecture import recognise


def load_config(name: str | os.PathLike[str]) -> Config:
    """Run a config file, or the preset of that name, and return its `config`.

    Examples:
        >>> load_config("quickstart").data.sources
        ('digits',)
    """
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
    config = _run_file(path).get("config")
    if not isinstance(config, Config):
        raise BabnError(f"{path} must define `config = Config(...)`.")
    return config


def load_backbone(path: Path, name: str | None = None) -> Architecture:
    """Run a file, and return its backbone. If it has several, `name` or its config chooses."""
    if not path.is_file():
        raise BabnError(
            f"--backbone names a Python file that defines one, and {path} is not a file."
        )
    defined = _run_file(path)
    config = defined.get("config")
    in_config = config.model.backbone if isinstance(config, Config) else None
    found = {
        value.name: value
        for value in (*defined.values(), in_config)
        if isinstance(value, Architecture)
    }
    if name in found:
        return found[name]
    if isinstance(in_config, Architecture):
        return in_config
    if len(found) != 1:
        has = f"defines {some(found)}" if found else "defines none"
        raise BabnError(f"{path} must define one `babn.Backbone(...)`, and it {has}.")
    (only,) = found.values()
    return only


def with_backbone(config: Config, backbone: Architecture) -> Config:
    """Put a backbone in a config, without the starting weights that were meant for another."""
    if config.model.start_from and backbone.name != config.model.backbone_name:
        names = (f"model.{name}" for name in ("start_from", "frozen_trunk", "depth", "widths"))
        config = config.adopt({name: Config().flat()[name] for name in names})
    return config.replace({"model.backbone": backbone})


def preset_for(source: str, has_target: bool, start_from: str | None) -> str:
    """The preset that suits a source, where the user names none."""
    if has_target and not lists_pictures(Path(source).expanduser()):
        return "table"
    preset = _preset_for_classes(source, start_from)
    return "picture_numbers" if has_target and preset == "pictures" else preset


def _preset_for_classes(source: str, start_from: str | None) -> str:
    if start_from:
        if is_run(Path(start_from)):
            name = read_settings(Path(start_from)).config.model.backbone_name
        else:
            name = str(recognise(start_from)["model.backbone"])
        backbone = BACKBONES.get(name)
        return (backbone if isinstance(backbone, Backbone) else Backbone).fine_tuning_preset
    if source in LAYOUTS or is_cifar(Path(source)):
        return "abn_fast"
    return {"digits": "quickstart", "gap": "regression_gap"}.get(source, "pictures")


def _run_file(path: Path) -> dict[str, object]:
    """Like a script, the file may import the modules that lie beside it."""
    folder = str(path.resolve().parent)
    sys.path.append(folder)
    try:
        return runpy.run_path(str(path))
    except pydantic.ValidationError as error:
        raise BabnError(f"{path}: {describe_invalid(error)}") from None
    except Exception as error:  # the user's code can raise anything
        raise BabnError(f"The file {path} fails: {describe_failure(error)}") from error
    finally:
        sys.path.remove(folder)
