"""Every setting of a run, with the paper's experiment as the default, but for an upright map."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

import pydantic
from pydantic import Field

from babn_jax.config.sections import IMAGENET_MEAN as IMAGENET_MEAN
from babn_jax.config.sections import IMAGENET_STD as IMAGENET_STD
from babn_jax.config.sections import MAX_SAMPLES as MAX_SAMPLES
from babn_jax.config.sections import Data as Data
from babn_jax.config.sections import Model as Model
from babn_jax.config.sections import PixelScale as PixelScale
from babn_jax.config.sections import Predict as Predict
from babn_jax.config.sections import Section as Section
from babn_jax.config.sections import Train as Train
from babn_jax.errors import BabnError, closest

BACKBONE_SETTINGS = (
    "depth",
    "width",
    "widths",
    "pooled_attention",
    "pairs",
    "whitening_floor",
    "members",
    "activation",
    "input_gain",
    "heads",
    "patch_size",
    "registers",
    "gated",
    "norm_epsilon",
    "tuned_blocks",
)
"""The fields of `Model` that mean something only to a backbone that lists them."""

ARCHITECTURE = tuple(name for name in BACKBONE_SETTINGS if name != "tuned_blocks")
"""Those of them that starting weights fix."""

DEPENDENTS = {
    "model.backbone": (
        *(f"model.{name}" for name in (*BACKBONE_SETTINGS, "dropout_rate")),
        "train.positive_map",
    ),
    "model.attention": ("model.pooled_attention", "train.positive_map", "predict.rule"),
    "model.start_from": (
        *(f"model.{name}" for name in ("backbone", *ARCHITECTURE)),
        "train.positive_map",
        "data.mean",
        "data.std",
    ),
    "data.target": (
        "data.certification",
        "data.cross_fit",
        "train.balance_classes",
        "train.label_smoothing",
        "train.mixup",
        "train.cutmix",
        "predict.rule",
        "predict.familiar_share",
    ),
    "model.frozen_trunk": ("train.views", "train.mixup", "train.cutmix"),
    "train.epochs": ("train.steps",),
    "train.optimizer": ("train.momentum", "train.head_learning_rate"),
    "train.schedule": ("train.milestones", "train.milestone_factor"),
}
"""For each choice, the settings that it can leave without a meaning."""


class Config(Section):
    """All the settings of a run. It is immutable; `replace` makes a changed copy."""

    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Seeds the split, the starting weights, the order of the examples and the augmentation."""
    model: Model = Model()
    data: Data = Data()
    train: Train = Train()
    predict: Predict = Predict()

    @property
    def is_regression(self) -> bool:
        """Whether the data asks for a number, and not for a class."""
        return self.data.target is not None or self.data.sources == ("gap",)

    @property
    def training_seed(self) -> int:
        """The seed of all but the split."""
        return (self.seed + 1_000_003 * self.train.member) % 2**31

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.data.calibration + self.data.certification + self.data.test > 0.9:
            raise ValueError(
                "data.calibration, certification and test leave too little to train on"
            )
        if self.data.crop and self.data.tiles != (1, 1):
            raise ValueError("data.tiles covers the whole picture, so data.crop must be None")
        if (scale := self.data.pixel_scale) and scale.black >= scale.white:
            raise ValueError("data.pixel_scale must rise from black to white")
        if self.train.mixup + self.train.cutmix > 1:
            raise ValueError("train.mixup and train.cutmix are shares that add up to at most 1")
        if self.data.certification and not self.data.calibration:
            raise ValueError("data.certification needs data.calibration above 0")
        return self

    def replace(self, changes: Mapping[str, object]) -> "Config":
        """Return a copy with dotted fields changed.

        Examples:
            >>> Config().replace({"train.epochs": 5}).train.epochs
            5
        """
        before = self._values()
        values, chosen = dict(before), self.given()
        for name, value in changes.items():
            if name not in before:
                raise BabnError(f"The config has no field '{name}'.{closest(name, before)}")
            is_single = isinstance(before[name], tuple) and not isinstance(value, list | tuple)
            if name == "data.groups":  # it may also be None
                is_single = isinstance(value, str)
            values[name] = (value,) if is_single else value
            if value != before[name]:  # what was set for the old choice says nothing of the new
                chosen -= set(DEPENDENTS.get(name, ()))
        return _from_flat(values, chosen | set(changes))

    def adopt(self, values: Mapping[str, object]) -> "Config":
        """Like `replace`, for values that another run hands on. They do not count as `chosen`."""
        changed = self.replace(values)
        return _from_flat(changed._values(), changed.given() - set(values))

    def flat(self) -> dict[str, Any]:
        """Return every field under its dotted name."""
        sections = self.model_dump()
        fields = {"seed": sections.pop("seed")}
        for section, values in sections.items():
            fields |= {f"{section}.{name}": value for name, value in values.items()}
        return fields

    def chosen(self) -> set[str]:
        """The dotted names of the fields that were set to something other than their default."""
        values, defaults = self.flat(), Config().flat()
        return {name for name in self.given() if values[name] != defaults[name]}

    def _values(self) -> dict[str, object]:
        return self.flat() | {"model.backbone": self.model.backbone}

    def given(self) -> set[str]:
        """The dotted names of the fields that were set, also to their default."""
        sections = {name: value for name, value in self if isinstance(value, Section)}
        return {f"{name}.{field}" for name in sections for field in sections[name].model_fields_set}


def _from_flat(values: Mapping[str, object], chosen: Iterable[str]) -> Config:
    nested: dict[str, Any] = {}
    for name, value in values.items():
        section, _, field = name.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[field] = value
    try:
        config = Config.model_validate(nested)
    except pydantic.ValidationError as error:
        raise BabnError(describe_invalid(error)) from None
    for name in values.keys() - chosen - {"seed"}:
        section, field = name.split(".")
        getattr(config, section).model_fields_set.discard(field)
    return config


def describe_invalid(error: pydantic.ValidationError) -> str:
    """Name the first bad field in one line."""
    first = error.errors()[0]
    if not first["loc"]:
        return f"Bad config: {first['msg'].removeprefix('Value error, ')}."
    name = ".".join(map(str, first["loc"]))
    return f"Bad config field {name} = {first['input']!r}: {first['msg'].lower()}."
