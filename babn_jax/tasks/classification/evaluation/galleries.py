"""Choosing the images worth a look, and drawing each beside its maps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from babn_jax.report.overlays import SPREAD_RANGE, overlay
from babn_jax.report.pages import embed_picture
from babn_jax.uncertainty.prediction import Prediction

_PER_GALLERY = 6
_SIDE = 112


class Card(NamedTuple):
    strip: str  # the picture, its map and the map's spread, side by side
    name: str
    guess: str
    truth: str
    confidence: float
    aleatoric: float
    epistemic: float


def galleries(
    prediction: Prediction,
    labels: np.ndarray,
    pictures: Callable[[np.ndarray], np.ndarray],
    class_names: Sequence[str],
    names: np.ndarray | None,
) -> dict[str, list[Card]]:
    everything = np.ones(len(labels), bool)
    choices = {
        "A random few": (everything, np.random.default_rng(0).random(len(labels))),
        "Confident mistakes": (prediction.label != labels, prediction.confidence),
        "Most epistemic: the samples disagree": (everything, prediction.epistemic),
        "Most aleatoric: every sample is unsure": (everything, prediction.aleatoric),
        "The branches disagree": (prediction.branches_disagree, prediction.confidence),
    }

    def one(index: int) -> Card:
        name = f"image {index}" if names is None else str(names[index])
        return card(
            prediction,
            index,
            pictures(np.array([index]))[0],
            class_names,
            name,
            class_names[labels[index]],
        )

    return {
        title: [
            one(index)
            for index in np.flatnonzero(eligible)[np.argsort(-rank[eligible])[:_PER_GALLERY]]
        ]
        for title, (eligible, rank) in choices.items()
    }


def card(
    prediction: Prediction,
    index: int,
    image: np.ndarray,
    class_names: Sequence[str],
    name: str,
    truth: str = "",
) -> Card:
    picture = Image.fromarray(image).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    parts = [picture]
    if prediction.attention_map is not None and prediction.attention_std is not None:
        maps = prediction.attention_map[index], prediction.attention_std[index] / SPREAD_RANGE
        parts += [overlay(picture, values) for values in maps]
    strip = embed_picture(Image.fromarray(np.hstack([np.asarray(part) for part in parts])))
    numbers = (
        prediction.probs[index].max(),
        prediction.aleatoric[index],
        prediction.epistemic[index],
    )
    return Card(strip, name, class_names[prediction.label[index]], truth, *numbers)
