"""Every setting of a run, with the paper's experiment as the default.

The fields' docstrings are the site's reference.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Protocol, Self, runtime_checkable

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from babn_jax.errors import BabnError, closest

Share = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["auto", "float32", "bfloat16"]
MAX_SAMPLES = 100_000
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

BACKBONE_SETTINGS = (
    "depth",
    "width",
    "widths",
    "pooled_attention",
    "whitening_floor",
    "members",
    "activation",
    "input_gain",
)
"""The fields of `Model` that mean something only to a backbone that lists them."""

DEPENDENTS = {
    "model.backbone": tuple(f"model.{name}" for name in (*BACKBONE_SETTINGS, "dropout_rate")),
    "model.attention": ("model.pooled_attention", "train.positive_map", "predict.rule"),
    "train.epochs": ("train.steps",),
    "train.optimizer": ("train.momentum", "train.head_learning_rate"),
    "train.schedule": ("train.milestones", "train.milestone_factor"),
}
"""For each choice, the settings that it can leave without a meaning."""


@runtime_checkable
class OwnBackbone(Protocol):
    """What a config knows of a `babn.Backbone`. A run folder stores only the name."""

    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> tuple[str, ...]: ...


Backbone = str | OwnBackbone


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        arbitrary_types_allowed=True,
    )


class Model(Section):
    """The network."""

    backbone: Backbone = "resnet"
    """The name of a built-in backbone, or a `babn.Backbone` of your own."""
    depth: Annotated[int, Field(gt=0, le=1202)] = 110
    """The number of layers, as the backbone's authors count them."""
    width: PositiveInt = 1
    """Wide ResNet's widening factor, DenseNet's growth rate, or ResNeXt's cardinality."""
    widths: tuple[PositiveInt, ...] = ()
    """The channels of the trunk's groups and then of both branches, or the MLP's layer sizes."""
    attention: bool = True
    """Whether the network has an attention branch. Without one it is the plain backbone."""
    pooled_attention: bool = False
    """Run most of the attention stage at half the height and width, which is cheaper."""
    whitening_floor: PositiveFloat = 5e-4
    """Added to each variance in the whitening stem. More gives less weight to the finest detail."""
    dropout_rate: Share = 0.3
    """The share of units that dropout removes. At 0 the network is not Bayesian."""
    dropout_sites: Literal["branches", "everywhere"] = "branches"
    """Whether the trunk has dropout too. If it has none, all samples share one pass through it."""
    dropout_unit: Literal["element", "channel"] = "element"
    """Whether dropout removes single values or whole channels."""
    start_from: str | None = None
    """Starting weights: a run folder, a safetensors file, or a Hugging Face `owner/name@revision`."""
    frozen_trunk: bool = False
    """Keep the trunk's starting weights and statistics, and train only the branches."""
    members: PositiveInt = 1
    """The number of independent networks that are trained side by side."""
    activation: Literal["relu", "silu"] = "relu"
    """The function between layers."""
    input_gain: PositiveFloat = 1.0
    """The scale of the first layer's starting weights. More makes the members differ more."""
    learn_noise: bool = True
    """Predict a variance for each row. Otherwise train on squared error, with one noise level."""

    @property
    def backbone_name(self) -> str:
        return self.backbone if isinstance(self.backbone, str) else self.backbone.name

    @pydantic.field_serializer("backbone")
    def _store_the_name(self, _: Backbone) -> str:
        return self.backbone_name


class Data(Section):
    """The examples, how they are split, and how pictures are prepared."""

    sources: tuple[str, ...] = ("cifar100",)
    """What `--data` names. Several picture folders or lists are joined."""
    target: str | None = None
    """The column of a table to predict. Setting it makes the run a regression."""
    calibration: Share = 0.0
    """The share that is held out to fit the temperatures and gates, or a regression's intervals."""
    certification: Share = 0.0
    """The share that is held out for the error bound and the conformal sets."""
    test: Share = 0.0
    """The share that is held out for `eval`, where the source has no test part."""
    image_size: Annotated[int, Field(ge=8, le=1024)] = 32
    """The side, in pixels, of the square that the network sees."""
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    """Use a central square, of this share of the shorter side. `None` uses the whole picture."""
    mean: tuple[float, float, float] = (0.4914, 0.4822, 0.4465)
    """Subtracted from red, green and blue, on a scale of 0 to 1."""
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.2023, 0.1994, 0.2010)
    """What red, green and blue are then divided by."""
    gap_points: Annotated[int, Field(ge=10)] = 100
    """The number of training points of the source `gap`."""


class Train(Section):
    """The optimiser, its schedule, and the augmentation."""

    epochs: PositiveInt | None = 300
    """Passes over the training examples. With `None`, `steps` sets the length."""
    steps: PositiveInt = 1000
    """The length where `epochs` is `None` (at least three epochs run), and of a simulated round."""
    batch_size: PositiveInt = 128
    """Examples in a step, over all devices."""
    checkpoint_seconds: NonNegativeFloat = 120
    """The time between checkpoints."""
    optimizer: Literal["sgd", "muon", "adamw"] = "sgd"
    """Muon trains the backbone's kernels, and leaves the rest to Adam. It is for pictures only."""
    learning_rate: PositiveFloat = 0.1
    """The peak rate: for all weights under SGD, and otherwise for the backbone's."""
    head_learning_rate: PositiveFloat = 0.004
    """Under Muon and AdamW, the peak rate of the attention head and the classifier."""
    momentum: Share = 0.9
    """The momentum of SGD and Muon."""
    weight_decay: NonNegativeFloat = 1e-4
    """Under Muon it applies only to the kernels of the attention head and the classifier."""
    schedule: Literal["milestones", "linear"] = "milestones"
    """Whether the rate drops at the milestones, or falls evenly to 0."""
    milestones: tuple[Share, ...] = (0.5, 0.75)
    """When the rate drops, as shares of the run, so that they follow `epochs`."""
    milestone_factor: PositiveFloat = 0.1
    """What the rate is multiplied by at each milestone."""
    warmup: Share = 0.0
    """The share of the run over which the rate rises from 0."""
    label_smoothing: Share = 0.0
    """The share of each label that is spread over all classes."""
    positive_map: bool = False
    """Let the map only rise with class evidence. A long run can otherwise turn it upside down."""
    balance_classes: bool = False
    """Draw every class equally often."""
    shift: NonNegativeInt = 4
    """Move each picture by up to this many pixels."""
    zoom: NonNegativeFloat = 0.0
    """Enlarge each axis of each picture by up to this share."""
    jitter: Share = 0.0
    """How far saturation, contrast and brightness vary. The last 15% of the steps have none."""
    cutout: NonNegativeInt = 0
    """The side, in pixels, of a square that is blanked in each picture."""
    padding: Literal["constant", "reflect"] = "constant"
    """Whether a shift uncovers black, or a mirror image of the edge."""
    flip: Literal["none", "random", "alternating"] = "random"
    """Mirror pictures left to right: never, at random, or each one in every other epoch."""
    resolutions: tuple[Annotated[int, Field(ge=8)], ...] = ()
    """Picture sizes for equal, successive parts of the run. Empty means `data.image_size`."""
    precision: Precision = "auto"
    """The type of the convolutions' products. `auto` is float32 on a CPU, and bfloat16 elsewhere."""


class Predict(Section):
    """How a trained run answers."""

    samples: Annotated[int, Field(ge=1, le=MAX_SAMPLES)] = 50
    """T, the number of dropout samples."""
    masks: Literal["stratified", "independent"] = "stratified"
    """Stratified masks drop each unit in just its share of the samples, which lowers their error."""
    rule: Literal["entropy", "attention", "perception", "mean"] = "entropy"
    """Which branch answers: that of lower entropy, always the one named, or their mean."""
    mirror: bool = False
    """Average over each picture and its mirror image, at twice the cost."""
    max_error: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The largest share of accepted answers that may be wrong."""
    precision: Precision = "auto"
    """The same as `train.precision`, for prediction."""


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

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.data.calibration + self.data.certification + self.data.test > 0.9:
            raise ValueError(
                "data.calibration, certification and test leave too little to train on"
            )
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
        values, chosen = dict(before), self._set_fields()
        for name, value in changes.items():
            if name not in before:
                raise BabnError(f"The config has no field '{name}'.{closest(name, before)}")
            is_single = isinstance(before[name], tuple) and not isinstance(value, list | tuple)
            values[name] = (value,) if is_single else value
            if value != before[name]:  # what was set for the old choice says nothing of the new
                chosen -= set(DEPENDENTS.get(name, ()))
        return _from_flat(values, chosen | set(changes))

    def adopt(self, values: Mapping[str, object]) -> "Config":
        """Like `replace`, for values that another run hands on. They do not count as `chosen`."""
        changed = self.replace(values)
        return _from_flat(changed._values(), changed._set_fields() - set(values))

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
        return {name for name in self._set_fields() if values[name] != defaults[name]}

    def _values(self) -> dict[str, object]:
        return self.flat() | {"model.backbone": self.model.backbone}

    def _set_fields(self) -> set[str]:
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
