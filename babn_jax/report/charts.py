"""The look of every chart."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from babn_jax.report.pages import embed

COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
)  # told apart by the colour-blind
Lines = Mapping[str, tuple[Any, ...]]  # x and y, by name


def panels(count: int = 1) -> Any:
    from matplotlib.figure import Figure

    row = Figure(figsize=(4.6 * count, 3.3), dpi=130, layout="constrained").subplots(1, count)
    for axes in row if count > 1 else [row]:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return row


def draw_lines(axes: Any, lines: Lines, x_label: str, y_label: str, **style: Any) -> Any:
    for name, (x, y) in lines.items():
        axes.plot(x, y, label=name, **{"marker": ".", **style})
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.legend(frameon=False, fontsize=8)
    return axes


def png(axes: Any) -> bytes:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="png")
    return buffer.getvalue()


def line_chart(lines: Lines, x_label: str, y_label: str, diagonal: bool = False) -> str:
    axes = panels()
    if diagonal:
        axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    return embed(png(draw_lines(axes, lines, x_label, y_label)), "png")


def band_chart(
    x: Sequence[float], bands: Mapping[str, tuple[Any, Any]], x_label: str, y_label: str
) -> bytes:
    """Draw each mean with a band of its margin to either side."""
    axes = draw_lines(
        panels(), {name: (x, mean) for name, (mean, _) in bands.items()}, x_label, y_label
    )
    for line, (mean, margin) in zip(axes.lines, bands.values(), strict=True):
        axes.fill_between(x, mean - margin, mean + margin, color=line.get_color(), alpha=0.15)
    return png(axes)
