"""Bringing the settings of an older run folder to today's format. The folder is not changed."""

from typing import Any

FORMAT_VERSION = 2
NEW_SINCE_FORMAT_1 = ("data.fit",)
"""The new settings whose default is not what format 1 did."""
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


_FROM_VERSION = {1: _to_format_2}


def migrate(stored: Stored) -> Stored:
    while stored["format_version"] < FORMAT_VERSION:
        stored = _FROM_VERSION[stored["format_version"]](stored)
    return stored
