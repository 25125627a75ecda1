"""Bringing an older run folder to today's format. The folder is not changed."""

from pathlib import Path
from typing import Any

from babn_jax.data.pictures.reading import digest

FORMAT_VERSION = 3
NEW_SETTINGS = {
    2: ("data.fit",),
    3: (
        "data.find_groups",
        "data.cross_fit",
        "data.groups",
        "data.time",
        "data.target_scale",
        "predict.distance_variance",
        "train.positive_map",
        "predict.familiar_share",
    ),
}
"""For each format, its new settings whose default is not what the format before it did."""
Stored = dict[str, Any]
"""The content of `settings.json`."""


def _to_format_2(stored: Stored) -> Stored:
    """Format 1 told a regression by its backbone. Format 2 tells it by its target.

    Format 1 squeezed every picture.
    """
    config = stored["config"]
    if config["model"]["backbone"] != "mlp":
        config["data"]["target"] = None  # it was ignored
    config["data"]["fit"] = "squeeze"
    return stored | {"format_version": 2, "begun_in_format": 1}


def _to_format_3(stored: Stored) -> Stored:
    """Format 2 guessed no groups, no time and no scale, and did not cross-fit."""
    data = stored["config"]["data"]
    encoding = stored.get("encoding")
    if encoding and encoding["features"]:
        data |= {"groups": [], "time": "", "target_scale": "linear"}
        stored["config"]["predict"]["distance_variance"] = False
    else:
        data["find_groups"] = False
    return stored | {"format_version": 3}


_FROM_VERSION = {1: _to_format_2, 2: _to_format_3}


def is_as_an_earlier_eval_wrote_it(predictions: Path) -> bool:
    """Before format 3 that file had no column of guesses, and a digest beside it instead."""
    beside = predictions.with_name(f".{predictions.name}.digest")
    return beside.is_file() and beside.read_bytes() == digest(predictions).encode()


def migrate(stored: Stored) -> Stored:
    while stored["format_version"] < FORMAT_VERSION:
        stored = _FROM_VERSION[stored["format_version"]](stored)
    return stored
