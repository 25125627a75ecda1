"""Every setting of a run, with the paper's experiment as the default."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from babn_jax.errors import BabnError, closest

Share = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["auto", "float32", "bfloat16"]
Backbone = Literal[
    "resnet", "wide_resnet", "densenet", "resnext", "imagenet_resnet", "shallow", "mlp"
]
MAX_SAMPLES = 100_000
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Model(Section):
    backbone: Backbone = "resnet"
    depth: Annotated[int, Field(gt=0, le=1202)] = 110
    width: PositiveInt = 1  # Wide ResNet's factor, DenseNet's growth, ResNeXt's cardinality
    widths: tuple[PositiveInt, ...] = ()  # the shallow backbone's groups, or the MLP's layers
    attention: bool = True  # False gives the plain backbone
    pooled_attention: bool = False  # shallow: that branch's residual pair runs at half size
    whitening_floor: PositiveFloat = 5e-4  # shallow: added to each variance, to cap the stem's gain
    dropout_rate: Share = 0.3  # 0 gives the ABN that is not Bayesian
    dropout_sites: Literal["branches", "everywhere"] = "branches"
    dropout_unit: Literal["element", "channel"] = "element"
    start_from: str | None = None  # a run folder, a safetensors file, or a Hugging Face model
    frozen_trunk: bool = False
    members: PositiveInt = 1  # independently trained MLPs
    activation: Literal["relu", "silu"] = "relu"  # the MLP's
    input_gain: PositiveFloat = 1.0  # of its first layer; more makes the members differ more
    learn_noise: bool = True  # False trains the MLP on squared error


class Data(Section):
    sources: tuple[str, ...] = ("cifar100",)  # several picture folders or lists are joined
    target: str | None = None  # the column of a table to predict
    calibration: Share = 0.0  # held out to fit the temperature and the gates
    certification: Share = 0.0  # held out for the error bound and the conformal sets
    test: Share = 0.0  # held out where the source has no test part
    image_size: Annotated[int, Field(ge=8, le=1024)] = 32
    crop: Annotated[float, Field(gt=0, le=1)] | None = None  # None fits the whole picture
    mean: tuple[float, float, float] = (0.4914, 0.4822, 0.4465)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.2023, 0.1994, 0.2010)
    gap_points: Annotated[int, Field(ge=10)] = 100  # the size of the `gap` source


class Train(Section):
    epochs: PositiveInt | None = 300
    steps: PositiveInt = 1000  # the budget where `epochs` is None; at least three epochs run
    batch_size: PositiveInt = 128
    checkpoint_seconds: NonNegativeFloat = 120
    optimizer: Literal["sgd", "muon", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 0.1
    head_learning_rate: PositiveFloat = 0.004  # Muon and AdamW: the attention head and classifier
    momentum: Share = 0.9
    weight_decay: NonNegativeFloat = 1e-4  # under Muon, of the head and classifier alone
    schedule: Literal["milestones", "linear"] = "milestones"
    milestones: tuple[Share, ...] = (0.5, 0.75)  # shares of the run, so they follow `epochs`
    milestone_factor: PositiveFloat = 0.1
    warmup: Share = 0.0
    label_smoothing: Share = 0.0
    positive_map: bool = False  # the map can only rise with the evidence for a class
    balance_classes: bool = False
    shift: NonNegativeInt = 4  # pixels
    zoom: NonNegativeFloat = 0.0  # each axis is enlarged by up to this share
    jitter: Share = 0.0  # how far saturation, contrast and brightness vary
    cutout: NonNegativeInt = 0  # the side of a square that is blanked in each image
    padding: Literal["constant", "reflect"] = "constant"
    flip: Literal["none", "random", "alternating"] = "random"
    resolutions: tuple[Annotated[int, Field(ge=8)], ...] = ()  # for equal parts of the run
    precision: Precision = "auto"


class Predict(Section):
    samples: Annotated[int, Field(ge=1, le=MAX_SAMPLES)] = 50
    masks: Literal["stratified", "independent"] = "stratified"
    rule: Literal["entropy", "attention", "perception", "mean"] = "entropy"
    mirror: bool = False  # each sample also sees the mirror image, at twice the cost
    max_error: Annotated[float, Field(gt=0, lt=1)] = 0.05
    precision: Precision = "auto"


class Config(Section):
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    model: Model = Model()
    data: Data = Data()
    train: Train = Train()
    predict: Predict = Predict()

    @property
    def is_regression(self) -> bool:
        return self.model.backbone == "mlp"

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.data.calibration + self.data.certification + self.data.test > 0.9:
            raise ValueError(
                "data.calibration, certification and test leave too little to train on"
            )
        if self.data.certification and not self.data.calibration:
            raise ValueError("data.certification needs data.calibration above 0")
        return self

    def replace(self, changes: dict[str, Any]) -> "Config":
        """Return a copy with dotted fields changed.

        >>> Config().replace({"train.epochs": 5}).train.epochs
        5
        """
        values, known = self.model_dump(), self.flat()
        for name, value in changes.items():
            if name not in known:
                raise BabnError(f"The config has no field '{name}'.{closest(name, known)}")
            section, _, field = name.rpartition(".")
            if isinstance(known[name], tuple) and not isinstance(value, list | tuple):
                value = (value,)
            (values[section] if section else values)[field] = value
        try:
            return Config.model_validate(values)
        except pydantic.ValidationError as error:
            raise BabnError(describe_invalid(error)) from None

    def flat(self) -> dict[str, Any]:
        """Return every field under its dotted name."""
        sections = self.model_dump()
        fields = {"seed": sections.pop("seed")}
        for section, values in sections.items():
            fields |= {f"{section}.{name}": value for name, value in values.items()}
        return fields


def describe_invalid(error: pydantic.ValidationError) -> str:
    """Name the first bad field in one line."""
    first = error.errors()[0]
    if not first["loc"]:
        return f"Bad config: {first['msg'].removeprefix('Value error, ')}."
    name = ".".join(map(str, first["loc"]))
    return f"Bad config field {name} = {first['input']!r}: {first['msg'].lower()}."
