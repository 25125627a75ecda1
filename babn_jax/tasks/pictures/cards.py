"""A picture beside its evidence map and the map's spread, for a page."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from babn_jax.data.examples import Examples, Inputs
from babn_jax.data.pictures.reading import as_shown
from babn_jax.report.overlays import SPREAD_RANGE, overlay
from babn_jax.report.pages import embed_picture
from babn_jax.tasks.pictures.run import Mapped

_SIDE = 200
_PER_GALLERY = 6


class Card(NamedTuple):
    strip: str  # the three pictures, side by side
    answer: str
    truth: str
    details: str
    name: str


def strip(pictures: Inputs, answers: Mapped, row: int) -> str:
    picture = as_shown(pictures, row, _SIDE)
    maps = answers.evidence_map[row], answers.evidence_std[row] / SPREAD_RANGE
    parts = [np.asarray(part) for part in (picture, *(overlay(picture, values) for values in maps))]
    gap = np.full((picture.height, 4, 3), 255, np.uint8)
    return embed_picture(Image.fromarray(np.hstack([parts[0], gap, parts[1], gap, parts[2]])))


def top_rows(rank: np.ndarray, eligible: np.ndarray | None = None) -> np.ndarray:
    rows = np.arange(len(rank)) if eligible is None else np.flatnonzero(eligible)
    return rows[np.argsort(-rank[rows], kind="stable")[:_PER_GALLERY]]


def name_of(examples: Examples, row: int) -> str:
    return f"image {row}" if examples.names is None else str(examples.names[row])
