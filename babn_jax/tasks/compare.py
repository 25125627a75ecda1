"""Setting several runs side by side."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from babn_jax.console import say, show_table
from babn_jax.errors import BabnError
from babn_jax.models.contract import Architecture
from babn_jax.runs.folder import METRICS, read_settings
from babn_jax.tasks.classification.evaluation.report import shows_top5, write_comparison
from babn_jax.tasks.evaluate import evaluate


def compare(
    workdirs: Sequence[Path], out: Path, backbones: Mapping[Path, Architecture | None]
) -> None:
    """`backbones` has the user's own, for the runs that need one to be evaluated."""
    if out.suffix.lower() != ".html":
        raise BabnError(f"--out names the page to write, such as comparison.html, not {out}.")
    if tables := [folder for folder in workdirs if read_settings(folder).config.is_regression]:
        raise BabnError(
            f"compare is for image classifiers, and {tables[0]} holds a regression run."
        )
    runs = {}
    for folder in workdirs:
        try:
            stored = folder / METRICS
            results = (
                json.loads(stored.read_bytes())
                if stored.exists()
                else evaluate(folder, backbone=backbones.get(folder))
            )
        except json.JSONDecodeError as error:
            raise BabnError(f"{stored} is damaged. Run babn eval again.") from error
        runs[str(folder) + " (with the mirror)" * ("without_mirror" in results)] = results
    if len({results["data_fingerprint"] for results in runs.values()}) > 1:
        raise BabnError(
            "These runs were scored on different images. Run babn eval on each with the same --data."
        )
    write_comparison(out, runs)
    shares = {"top1": "top-1"} | ({"top5": "top-5"} if all(map(shows_top5, runs.values())) else {})
    rows = [
        [
            name,
            *(f"{r[key]:.2%}" for key in shares),
            *(f"{r[key]:.3f}" for key in ("nll", "ece", "aurc")),
        ]
        for name, r in runs.items()
    ]
    show_table(["run", *shares.values(), "NLL", "ECE", "AURC"], rows)
    say(f"Report: {out}")
