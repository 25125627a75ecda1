"""The ABN in PyTorch, for the peers to run. It is built from babn-jax's own weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional

Weights = dict[str, Tensor]


def under(weights: Weights, name: str) -> Weights:
    return {
        key.removeprefix(f"{name}/"): value
        for key, value in weights.items()
        if key.startswith(f"{name}/")
    }


def children(weights: Weights) -> list[Weights]:
    count = len({key.partition("/")[0] for key in weights})
    return [under(weights, f"blocks_{index}") for index in range(count)]


def norm(weights: Weights) -> nn.Module:
    if not weights:
        return nn.Identity()
    layer = nn.BatchNorm2d(len(weights["scale"]))
    names = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "var"}
    layer.load_state_dict({theirs: weights[ours] for theirs, ours in names.items()}, strict=False)
    return layer


class Conv(nn.Sequential):
    def __init__(
        self, weights: Weights, stride: int = 1, groups: int = 1, pool: bool = False
    ) -> None:
        side, _, inputs, outputs = weights["kernel"].shape
        conv = nn.Conv2d(
            inputs * groups, outputs, side, stride, (side - 1) // 2, groups=groups, bias=False
        )
        conv.weight.data = weights["kernel"].permute(3, 2, 0, 1).contiguous()
        super().__init__(conv, *[nn.MaxPool2d(2)] * pool, norm(under(weights, "norm")))

    def fold(self) -> None:
        if isinstance(self[1], nn.BatchNorm2d):
            self[0], self[1] = nn.utils.fuse_conv_bn_eval(self[0], self[1]), nn.Identity()


def activate(weights: Weights) -> nn.Module:
    return nn.Sequential(norm(under(weights, "norm")), nn.ReLU(True)) if weights else nn.Identity()


def dropout(rate: float) -> nn.Module:
    return nn.Dropout(rate) if rate else nn.Identity()


class Residual(nn.Module):
    """A block of ResNet or ResNeXt, or with an `input` norm of Wide ResNet."""

    def __init__(self, weights: Weights, stride: int, rate: float, groups: int) -> None:
        super().__init__()
        first, second, third, shortcut = (
            under(weights, name) for name in ("conv1", "conv2", "conv3", "shortcut")
        )
        self.input, self.wide = activate(under(weights, "input")), bool(under(weights, "input"))
        rest = (
            [Conv(second, stride, groups), nn.ReLU(True), Conv(third)] if third else [Conv(second)]
        )
        self.body = nn.Sequential(
            Conv(first, 1 if third else stride), nn.ReLU(True), dropout(rate), *rest
        )
        self.shortcut = Conv(shortcut, stride) if shortcut else None

    def forward(self, x: Tensor) -> Tensor:
        active = self.input(x)
        y = self.body(active) + (x if self.shortcut is None else self.shortcut(active))
        return y if self.wide else y.relu_()


class Dense(nn.Module):
    """A layer of DenseNet, or without a second convolution its transition."""

    def __init__(self, weights: Weights, stride: int, rate: float, groups: int) -> None:
        super().__init__()
        second = under(weights, "conv2")
        rest = [nn.ReLU(True), dropout(rate), Conv(second)] if second else [nn.AvgPool2d(2)]
        self.body = nn.Sequential(
            activate(under(weights, "input")), Conv(under(weights, "conv1")), *rest
        )
        self.appends = bool(second)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.body(x)], 1) if self.appends else self.body(x)


class Group(nn.Module):
    """A group of the shallow backbone."""

    def __init__(self, weights: Weights, pool: bool, rate: float, small_pair: bool = False) -> None:
        super().__init__()
        self.first = nn.Sequential(Conv(under(weights, "conv1"), pool=pool), nn.SiLU())
        pair = (
            Conv(under(weights, "conv2")),
            nn.SiLU(),
            dropout(rate),
            Conv(under(weights, "conv3")),
            nn.SiLU(),
        )
        self.pair = nn.Sequential(*pair)
        if small_pair:
            self.pair = nn.Sequential(nn.MaxPool2d(2), *pair, nn.Upsample(scale_factor=2))

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        return x + self.pair(x)


def stages(weights: Weights, model: dict) -> list[nn.Module]:
    stem, *trunk = children(under(weights, "trunk"))
    attention, perception, rate = (
        under(weights, "attention"),
        under(weights, "perception"),
        model["dropout_rate"],
    )
    if model["backbone"] == "shallow":
        whitening = nn.ZeroPad2d((0, 1, 0, 1)), Conv({"kernel": stem["whitening"]}), nn.SiLU()
        last = nn.Sequential(Group(perception, True, rate), nn.AdaptiveMaxPool2d(1))
        return [
            nn.Sequential(*whitening, *(Group(part, True, 0) for part in trunk)),
            Group(attention, False, rate, model["pooled_attention"]),
            last,
        ]

    def stage(part: Weights, stride: int, rate: float) -> nn.Module:
        block = Dense if model["backbone"] == "densenet" else Residual
        groups = model["width"] if model["backbone"] == "resnext" else 1
        return nn.Sequential(
            *(
                block(one, 1 if index else stride, rate, groups)
                if "conv1/kernel" in one
                else activate(one)
                for index, one in enumerate(children(part))
            )
        )

    first = [Conv(stem)] if "kernel" in stem else [Conv(under(stem, "conv")), nn.ReLU(True)]
    body = nn.Sequential(*first, stage(trunk[0], 1, 0), stage(trunk[1], 2, 0))
    return [body, stage(attention, 1, rate), stage(perception, 2, rate)]


class ABN(nn.Module):
    """Returns both branches' logits as one tensor (N, 2, K), since the libraries take only tensors."""

    def __init__(self, variables: Weights, model: dict) -> None:
        super().__init__()
        weights = {name.partition("/")[2]: value.clone() for name, value in variables.items()}
        self.trunk, self.attention, self.perception = stages(weights, model)
        head = under(weights, "head")
        self.evidence = nn.Sequential(
            norm(under(head, "norm")), Conv(under(head, "evidence")), nn.ReLU(True)
        )
        self.map, self.logits = Conv(under(head, "map")), Conv(under(head, "logits"))
        self.classifier = nn.Linear(*weights["classifier/kernel"].shape)
        self.classifier.load_state_dict(
            {"weight": weights["classifier/kernel"].T, "bias": weights["classifier/bias"]}
        )

    def branches(self, features: Tensor) -> Tensor:
        evidence = self.evidence(self.attention(features))
        attention = self.logits(functional.adaptive_avg_pool2d(evidence, 1)).flatten(1)
        perceived = self.perception(features * (1 + self.map(evidence).sigmoid()))
        return torch.stack([attention, self.classifier(perceived.mean((2, 3)))], 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.branches(self.trunk(images))
