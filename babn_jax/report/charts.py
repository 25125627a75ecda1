"""The look of every chart."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from babn_jax.report.pages import embed

if TYPE_CHECKING:  # matplotlib takes long to import
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The colour-blind can tell these apart.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
_STYLES = "-", "--", ":"  # for lines that share a colour
Lines = Mapping[str, tuple[ArrayLike, ArrayLike]]  # x and y, by name


class Band(NamedTuple):
    mean: np.ndarray
    margin: np.ndarray  # to either side


def panels(count: int) -> list[Axes]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.6 * count, 3.3), dpi=130, layout="constrained")
    (row,) = figure.subplots(1, count, squeeze=False)
    for axes in row:
        axes.set_prop_cycle(
            color=COLOURS * len(_STYLES), linestyle=np.repeat(_STYLES, len(COLOURS))
        )
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return list(row)


def panel() -> Axes:
    (axes,) = panels(1)
    return axes


def draw_lines(axes: Axes, lines: Lines, x_label: str, y_label: str, **style: Any) -> Axes:
    for name, (x, y) in lines.items():
        axes.plot(x, y, label=name, **{"marker": ".", **style})
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.legend(frameon=False, fontsize=8)
    return axes


def png(axes: Axes) -> bytes:
    buffer = io.BytesIO()
    cast("Figure", axes.figure).savefig(buffer, format="png")
    return buffer.getvalue()


def line_chart(lines: Lines, x_label: str, y_label: str, diagonal: bool = False) -> str:
    axes = panel()
    if diagonal:
        axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    return embed(png(draw_lines(axes, lines, x_label, y_label)), "png")


def band_chart(x: Sequence[float], bands: Mapping[str, Band], x_label: str, y_label: str) -> bytes:
    axes = draw_lines(
        panel(), {name: (x, mean) for name, (mean, _) in bands.items()}, x_label, y_label
    )
    for line, (mean, margin) in zip(axes.lines, bands.values(), strict=True):
        axes.fill_between(x, mean - margin, mean + margin, color=line.get_color(), alpha=0.15)
    return png(axes)
