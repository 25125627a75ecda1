"""Deletion and insertion (Petsiuk et al., arXiv 1806.07421): does the answer rest on what the map shows?"""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

from babn_jax.config import Data
from babn_jax.console import progress
from babn_jax.metrics import mean_interval
from babn_jax.tasks.contract import Results

FEWEST = 8
_PIXEL_BUDGET = 32 * 224**2
# Their Gaussian has a deviation of 5 at 224 pixels. Under 2 pixels, a blur would hide too little.
_BLUR_SHARE, _LEAST_BLUR = 5 / 224, 2
# A defect fills little of a picture, so the steps are finer at the start.
_SHARES = np.array([0, 0.02, 0.06, 0.15, 0.3, 0.5, 0.75, 1])

Judge = Callable[[np.ndarray], np.ndarray]
"""From changed copies of the pictures, in their order, to the network's score for each answer."""


def choose_pictures(eligible: np.ndarray, data: Data) -> np.ndarray:
    """A random few of the rows that are `eligible`. Each will cost 39 forward passes."""
    height, width, _ = data.input_shape
    most = np.clip(_PIXEL_BUDGET // (height * width), FEWEST, 500)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(eligible))
    return np.sort(rows[: min(most, max(32, len(eligible) // 10))])


def faithfulness(images: np.ndarray, maps: np.ndarray, judge: Judge, data: Data) -> Results:
    """Score the maps (N, h, w) of pictures at the model's size, beside a centred and a random one.

    Deletion sets pixels to the mean colour, most important first, and insertion brings them back
    to a blurred copy. Each score is the area under the judge's curve.
    """
    blank = np.broadcast_to(np.rint(255 * np.array(data.mean)).astype(np.uint8), images.shape)
    blurred = blur(images, max(_LEAST_BLUR, _BLUR_SHARE * data.image_size))
    rows, columns = (np.linspace(-1, 1, size, dtype=np.float32) for size in maps.shape[1:])
    rivals = {
        "evidence": maps,
        "centred": np.broadcast_to(-np.hypot(rows[:, None], columns), maps.shape),
        "random": np.random.default_rng(0).random(maps.shape, np.float32),
    }
    whole, empty, hazy = judge(images), judge(blank), judge(blurred)
    areas: dict[str, dict[str, np.ndarray]] = {}
    with progress("Testing the maps", len(rivals)) as show:
        for name, coarse in rivals.items():
            ranks = _ranks(coarse, images.shape)
            tops = [ranks < share for share in _SHARES[1:-1]]
            curves = {
                "deletion": [whole, *(judge(np.where(top, blank, images)) for top in tops), empty],
                "insertion": [
                    hazy,
                    *(judge(np.where(top, images, blurred)) for top in tops),
                    whole,
                ],
            }
            areas[name] = {
                test: np.trapezoid(curve, _SHARES, axis=0) for test, curve in curves.items()
            }
            show(len(areas))
    gains = {
        rival: {
            "deletion": mean_interval(
                areas[rival]["deletion"] - areas["evidence"]["deletion"]
            )._asdict(),
            "insertion": mean_interval(
                areas["evidence"]["insertion"] - areas[rival]["insertion"]
            )._asdict(),
        }
        for rival in ("centred", "random")
    }
    scores = {
        name: {test: float(area.mean()) for test, area in each.items()}
        for name, each in areas.items()
    }
    return {"count": len(images), "scores": scores, "gain_over": gains, "verdict": verdict(gains)}


def verdict(gains: Results) -> str:
    def tests(rival: str, sign: int) -> list[str]:
        return [
            test
            for test, gain in gains[rival].items()
            if min(sign * gain["low"], sign * gain["high"]) > 0
        ]

    won, lost = tests("centred", 1), tests("centred", -1)
    if len(won) == 2 and not tests("random", -1):
        return (
            "The maps can be trusted: both tests show that the answers rest on what they highlight."
        )
    if won and not lost:
        return (
            f"The maps are a useful hint: they beat a fixed, centred map on {' and '.join(won)}, "
            "but not every test bears them out."
        )
    if lost:
        return f"Do not rely on the maps: a fixed, centred map does better on {' and '.join(lost)}."
    return "The maps are unproven: these pictures do not tell them apart from a fixed, centred map."


def blur(images: np.ndarray, deviation: float) -> np.ndarray:
    gaussian = ImageFilter.GaussianBlur(deviation)
    return np.stack([np.asarray(Image.fromarray(image).filter(gaussian)) for image in images])


def _ranks(maps: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For each pixel, the share of its picture that the map ranks higher, as (N, H, W, 1)."""
    count, height, width, _ = shape
    fine = np.stack(
        [
            np.asarray(Image.fromarray(one).resize((width, height), Image.Resampling.BILINEAR))
            for one in maps
        ]
    )
    places = np.argsort(np.argsort(-fine.reshape(count, -1), kind="stable"))
    return (places / math.prod((height, width))).astype(np.float32).reshape(count, height, width, 1)
