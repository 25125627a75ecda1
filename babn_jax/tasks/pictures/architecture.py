"""Working out the architecture from the weights that a run starts from."""

from pathlib import Path

from babn_jax.config import ARCHITECTURE, Config, Model
from babn_jax.console import say
from babn_jax.errors import BabnError, some
from babn_jax.models.build import BACKBONES, is_own, picture_backbone
from babn_jax.models.contract import Backbone
from babn_jax.runs.folder import is_run, read_settings
from babn_jax.runs.pretrained import find_pretrained

_NAMED = ("model.backbone", *(f"model.{name}" for name in ARCHITECTURE))


def recognise(origin: str) -> dict[str, object]:
    """The config's values for pretrained weights."""
    description = find_pretrained(origin).describe()
    for name, backbone in BACKBONES.items():
        can_tell = isinstance(backbone, Backbone) and backbone.recognise
        if can_tell and (values := can_tell(description)):
            return {"model.backbone": name, **values}
    what = (
        f"is a '{description.kind}'"
        if description.kind
        else f"has weights named {some(description.shapes, 2)}"
    )
    raise BabnError(f"--start-from reads DINOv2, ViT and plain ResNets, and {origin} {what}.")


def with_architecture(config: Config, workdir: Path) -> Config:
    """Fill in what pretrained weights fix. A run that resumes has it stored, and downloads nothing."""
    origin = config.model.start_from
    if not origin or is_run(Path(origin)) or is_own(config.model):
        return config
    if is_run(workdir):
        stored = read_settings(workdir).config.flat()
        found = {name: stored[name] for name in (*_NAMED, "data.mean", "data.std")}
    else:
        found = recognise(origin)
    chosen, values = config.given(), config.flat()
    for name in _NAMED:
        if name in chosen and found.get(name, values[name]) != values[name] and not is_run(workdir):
            raise BabnError(
                f"The weights in {origin} have {name} = {found[name]}, not {values[name]}."
            )
    if found["model.backbone"] != values["model.backbone"]:
        preset = picture_backbone(Model(backbone=str(found["model.backbone"]))).fine_tuning_preset
        say(f"This config was written for another backbone. The preset '{preset}' suits {origin}.")
    return config.adopt({name: value for name, value in found.items() if name not in chosen})
