"""The sections of a config. The fields' docstrings are the site's reference."""

from typing import Annotated, Literal, NamedTuple, Protocol, runtime_checkable

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

Share = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["auto", "float32", "bfloat16"]
MAX_SAMPLES = 100_000
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@runtime_checkable
class OwnBackbone(Protocol):
    """What a config knows of a `babn.Backbone`. A run folder stores only the name."""

    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> tuple[str, ...]: ...


Backbone = str | OwnBackbone

ColumnKind = Literal["number", "category", "date", "ignore"]


class PixelScale(NamedTuple):
    """The values of deep pictures that become black and white."""

    black: float
    white: float
    dimmest: float | None = None  # the lowest that the brightest part of a training picture was
    with_eight_bits: bool = True  # whether training saw 8-bit pictures too
    usual: tuple[float, float] | None = (
        None  # a narrow range that most values lie in; it gets half the levels
    )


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
    """The channels of the trunk's groups and then of both branches, the MLP's layer sizes, or the
    sizes of a transformer's tokens and of its MLPs."""
    heads: PositiveInt = 6
    """The number of attention heads in each block of a transformer."""
    patch_size: PositiveInt = 14
    """The side, in pixels, of the squares that a transformer makes its tokens from."""
    registers: NonNegativeInt = 0
    """The number of a transformer's tokens that belong to no patch, besides the class token."""
    gated: bool = False
    """Whether a transformer's MLPs use SwiGLU, as the giant DINOv2 does, and not GELU."""
    norm_epsilon: PositiveFloat = 1e-6
    """What a transformer's layer norms add to each variance."""
    attention: bool = True
    """Whether the network has an attention branch. Without one it is the plain backbone."""
    pooled_attention: bool = False
    """Run most of the attention stage at half the height and width, which is cheaper."""
    pairs: Annotated[int, Field(ge=1, le=16)] = 1
    """The residual pairs of convolutions in each group of the shallow backbone."""
    whitening_floor: PositiveFloat = 5e-4
    """Added to each variance in the whitening stem. More gives less weight to the finest detail."""
    dropout_rate: Share = 0.3
    """The share of units that dropout removes. At 0 the network is not Bayesian."""
    dropout_sites: Literal["branches", "everywhere"] = "branches"
    """Whether the trunk has dropout too. If it has none, all samples share one pass through it."""
    dropout_unit: Literal["element", "channel"] = "element"
    """Whether dropout removes single values or whole channels."""
    start_from: str | None = None
    """Starting weights: a run folder, a safetensors file or its folder, or a Hugging Face
    `owner/name@revision`. The architecture is taken from them."""
    frozen_trunk: bool = False
    """Keep the trunk's starting weights and statistics, and train only the branches. The trunk then
    runs once for each stored view of a picture."""
    tuned_blocks: NonNegativeInt = 0
    """Of a frozen trunk, train this many of the last blocks all the same, at a lower rate."""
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
    """The column of a table, or of a list of pictures, to predict. It makes the run a regression."""
    good: str | None = None
    """The class of good parts. Every other class is then a defect, and the evidence map shows those."""
    groups: tuple[str, ...] | None = None
    """The columns whose equal values tie rows or pictures into a group. `None` guesses them."""
    find_groups: bool = True
    """Whether look-alike pictures are groups, and so are the folders inside the classes' folders."""
    time: str | None = None
    """A table's column of time. `None` takes its column of dates, and "" takes none."""
    kinds: tuple[tuple[str, ColumnKind], ...] = ()
    """Pairs of a table's column and what it holds, in place of the guess."""
    target_scale: Literal["auto", "linear", "log"] = "auto"
    """Whether a table's target is learned as it is, or by its logarithm. `auto` chooses."""
    calibration: Share = 0.0
    """The share that is held out to fit the temperatures and gates, or a regression's intervals."""
    certification: Share = 0.0
    """The share that is held out for the error bound and the conformal sets."""
    cross_fit: bool = False
    """Where too few groups would be held out, train several times, each without another share of
    them, so that all count for the bound or the intervals. The calibration share is then trained on."""
    test: Share = 0.0
    """The share that is held out for `eval`, where the source has no test part."""
    image_size: Annotated[int, Field(ge=8, le=1024)] = 32
    """The side, in pixels, of the square that the trunk sees."""
    tiles: tuple[Annotated[int, Field(ge=1, le=16)], Annotated[int, Field(ge=1, le=16)]] = (1, 1)
    """Cut each picture into this many such squares, across and down, to keep its small details."""
    fit: Literal["pad", "squeeze"] = "pad"
    """Whether a picture keeps its proportions, on a plain ground, or is stretched to fill the input."""
    crop: Annotated[float, Field(gt=0, le=1)] | None = None
    """Use a central square, of this share of the shorter side. `None` uses the whole picture."""
    pixel_scale: PixelScale | None = None
    """For pictures of more than 8 bits, the values that become black and white, such as `(0, 4095)`.
    With `None`, training fits them."""
    mean: tuple[float, float, float] = (0.4914, 0.4822, 0.4465)
    """Subtracted from red, green and blue, on a scale of 0 to 1."""
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.2023, 0.1994, 0.2010)
    """What red, green and blue are then divided by."""
    gap_points: Annotated[int, Field(ge=10)] = 100
    """The number of training points of the source `gap`."""

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """The height, width and channels of a picture at the model's size."""
        across, down = self.tiles
        return down * self.image_size, across * self.image_size, 3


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
    positive_map: bool = True
    """Let the map only rise with class evidence. The paper does not, and its map can turn upside down."""
    member: Annotated[int, Field(ge=0, lt=1000)] = 0
    """Runs that differ in this alone share their split and no other draw, as `babn ensemble` needs."""
    balance_classes: bool = False
    """Draw every class equally often."""
    shift: NonNegativeInt = 4
    """Move each picture by up to this many pixels. That can cut off a mark at its edge."""
    shrink: Share = 0.0
    """Make each picture smaller by up to this share, and place it at random. It loses no edge."""
    views: Annotated[int, Field(ge=1, le=100)] = 2
    """For a frozen trunk, the stored views of each picture: itself, and the rest augmented."""
    zoom: NonNegativeFloat = 0.0
    """Enlarge each axis of each picture by up to this share. That crops it."""
    jitter: Share = 0.0
    """How far saturation, contrast and brightness vary. The last 15% of the steps have none, and no
    `warp`, `mixup` or `cutmix` either."""
    warp: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    """Turn, shear and stretch every other picture, by up to this share of its side."""
    mixup: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of the pictures that are blended with another, and so are their labels."""
    cutmix: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of the pictures that get a box from another, and as much of its label."""
    noise: Share = 0.0
    """One picture in five gets Gaussian noise, with a deviation of up to this share of full brightness."""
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
    distance_variance: bool = True
    """For a table, add epistemic variance with a row's distance from the training rows."""
    familiar_share: Annotated[float, Field(ge=0.5, lt=1)] = 0.95
    """This share of held-out pictures passes the test for a new class. Less catches more of one."""
    max_error: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The largest share of accepted answers that may be wrong."""
    max_miss: Annotated[float, Field(gt=0, lt=1)] | None = None
    """With `data.good`, the largest share of defects that may be accepted as good."""
    precision: Precision = "auto"
    """The same as `train.precision`, for prediction."""
