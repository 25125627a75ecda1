"""Drawing a map over its picture."""

import numpy as np
from PIL import Image, ImageDraw

SPREAD_RANGE = 0.1
"""The map's deviation that gets the hottest colour."""

_RAMP = np.array([(10, 10, 60), (60, 40, 150), (170, 50, 130), (245, 120, 40), (255, 245, 120)])
_PALETTE = np.stack(
    [np.interp(np.linspace(0, 4, 256), range(5), channel) for channel in _RAMP.T], 1
).astype(np.uint8)


def overlay(
    picture: Image.Image, values: np.ndarray, box: tuple[float, ...] | None = None
) -> Image.Image:
    """Colour `box` of the picture by a map in [0, 1], and hatch what the model did not see.

    The scale is fixed. Stretched to each map's own range, a flat map would glow.
    """
    left, top, right, bottom = (round(edge) for edge in box or (0, 0, *picture.size))
    seen = picture.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
    levels = Image.fromarray(np.rint(np.nan_to_num(values).clip(0, 1) * 255).astype(np.uint8))
    heat = Image.fromarray(
        _PALETTE[np.asarray(levels.resize(seen.size, Image.Resampling.BILINEAR))]
    )
    result = picture.convert("L").convert("RGB")
    pen = ImageDraw.Draw(result)
    for offset in range(0, sum(picture.size), 8):
        pen.line([(offset, 0), (0, offset)], fill=(128, 128, 128), width=3)
    result.paste(Image.blend(seen, heat, 0.6), (left, top))
    return result
